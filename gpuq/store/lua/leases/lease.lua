-- Grants the leases of one plan, up to the first whose run or GPUs are no longer as the plan saw them.
-- In: term, last_lease (of the plan's board), grants [{lease, shape, indices, revisions, warning}].
-- Out: null if the caller is not the scheduler, or else the leases granted.
if not is_in_office(input.term) then return nil end
if tonumber(call('GET', 'gpuq:last_lease') or 0) ~= input.last_lease then return {} end

wakes_scheduler = false
local granted = {}
for _, grant in ipairs(input.grants) do
  local lease, run = grant.lease, get_run(grant.lease.run)
  local is_valid = run and call('ZSCORE', 'gpuq:bucket:' .. grant.shape, padded_id(run.id)) and are_unchanged(grant.revisions)
  for _, key in ipairs(concerned(lease)) do is_valid = is_valid and listeners(key) > 0 end
  if not is_valid then break end

  lease.id, lease.started_at = next_lease_id(), now
  lease.attempt = tonumber(call('HGET', run_key(run.id), 'attempts') or 0) + 1
  lease.sweep = tonumber(call('HGET', submission_key(run.submission), 'sweep'))
  begin_attempt(run, lease, grant.indices)
  add_lease(lease)
  if grant.warning then warn(run.id, grant.warning) end
  granted[#granted + 1] = cjson.encode(lease)
end
return granted
