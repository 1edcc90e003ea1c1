-- gpuq's own request for a freeze. In: lease, cause, for_run (a borrower). Out: whether the freeze has begun.
local lease = get_lease(input.lease)
if not can_freeze(lease, input.cause) then return false end
if input.cause == 'lent' then
  local borrower = get_run(input.for_run)
  if not borrower or borrower.state ~= 'staged' then return false end
  lease.lent_to = input.for_run
end
begin_freeze(lease, input.cause, input.cause == 'lent' and input.for_run or nil)
return true
