-- Has all of the victims stopped, or none.
-- In: term, run (that they give way to), priority (of that run), victims (ids of leases). Out: whether they are.
local waiting = get_run(input.run)
if not is_in_office(input.term) or not waiting or waiting.state ~= 'staged' then return false end
if tonumber(waiting.priority) ~= input.priority then return false end
for _, id in ipairs(input.victims) do
  local lease = get_lease(id)
  if not lease or (lease.phase ~= 'leased' and lease.phase ~= 'claimed') or not run_of(lease) then return false end
end
for _, id in ipairs(input.victims) do
  local lease = get_lease(id)
  lease.preempted_for = input.run
  set_lease(lease)
  stop(run_of(lease), 'preempt')
end
return true
