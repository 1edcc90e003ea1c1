-- A worker's word that an attempt goes on: it is thawed, or could not be frozen.
-- In: lease, phase (that the worker has acted on), and for a refusal why, warning and borrowers_reason (as text).
local lease = get_lease(input.lease)
if not lease or lease.phase ~= input.phase then return end
enter_phase(lease, lease.stop and 'stopping' or 'claimed')
local freezing, freezes = lease.freezing, lease.freezes or {}
lease.freezing = nil
if #freezes > 0 and not freezes[#freezes].thawed_at then
  freezes[#freezes].thawed_at = now
  change_attempt(lease, function(attempt) attempt.freezes = freezes end)
end
if type(input.why) == 'string' and not lease.stop then
  lease.not_frozen = {at = now, why = input.why}
  local borrower = freezing.cause == 'lent' and get_run(freezing.for_run)
  if borrower and is_waiting(borrower) then move(borrower, 'cancelled', input.borrowers_reason) end
  if freezing.cause ~= 'asked' and freezing.cause ~= 'lent' then warn(lease.run, input.warning) end
end
set_lease_and_wake(lease)
do_chores()
