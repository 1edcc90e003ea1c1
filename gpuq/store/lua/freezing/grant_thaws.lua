-- Gives frozen attempts their GPUs back, where all is as the plan saw it. A GPU takes one thaw at a time.
-- In: term, last_lease (of the plan's board), thaws [{lease, revision, revisions (of its GPUs)}].
-- Out: whether any was granted.
if not is_in_office(input.term) or tonumber(call('GET', 'gpuq:last_lease') or 0) ~= input.last_lease then return false end

local taken, has_granted = {}, false
for _, thaw in ipairs(input.thaws) do
  local lease = get_lease(thaw.lease)
  local is_valid = lease and lease.phase == 'frozen' and lease.revision == thaw.revision and are_unchanged(thaw.revisions)
  for key in pairs(thaw.revisions) do is_valid = is_valid and listeners(key) > 0 and not taken[key] end
  if is_valid then
    for _, key in ipairs(granted_keys(lease)) do taken[key] = true end
    enter_phase(lease, 'thawing')
    rebook(lease, granted_keys(lease), nil)
    tell_worker(lease.worker, 'wake')
    has_granted = true
  end
end
return has_granted
