-- Gives a lease a fresh RQ job. In: lease, stamp.
local lease = get_lease(input.lease)
if lease then
  withdraw_job(lease)
  deliver(lease, input.stamp)
end
