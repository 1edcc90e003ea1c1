-- Takes back a lease whose command has not started. Only the claim's own host knows that of a claimed one.
-- In: lease, record (of the caller's claim).
local lease = get_lease(input.lease)
if lease and (lease.phase == 'leased' or lease.claim.record == input.record) then
  revoke(lease)
  do_chores()
end
