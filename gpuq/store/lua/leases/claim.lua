-- Notes where the attempt's record is, before its command may start. The first claim stands.
-- In: lease, claim, neighbours (ids of the leases that have a record beside it).
-- Out: null if the lease is over, or else its assignment, and as `unknown` the neighbours that the store lacks.
local lease = get_lease(input.lease)
if not lease then return nil end
wakes_scheduler = false
if lease.phase == 'leased' then
  enter_phase(lease, 'claimed')
  lease.claim, lease.started_at = input.claim, now
  set_lease(lease)
  change_attempt(lease, function(attempt)
    attempt.home, attempt.cwd, attempt.started_at = input.claim.home, input.claim.cwd, now
  end)
end
local result = read_assignment(lease)
result.unknown = {}
for _, id in ipairs(input.neighbours) do
  if call('HEXISTS', 'gpuq:leases', id) == 0 then result.unknown[#result.unknown + 1] = id end
end
return result
