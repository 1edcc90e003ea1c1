-- Has all of the victims stopped or frozen, or none.
-- In: term, run (that they give way to), priority (of that run), victims [{id, is_frozen}]. Out: whether they are.
local waiting = get_run(input.run)
if not is_in_office(input.term) or not waiting then return false end
if waiting.state ~= 'staged' and not (waiting.lease and get_lease(waiting.lease).phase == 'frozen') then return false end
if tonumber(waiting.priority) ~= input.priority then return false end
for _, victim in ipairs(input.victims) do
  local lease = get_lease(victim.id)
  if victim.is_frozen and not can_freeze(lease, 'gave_way') then return false end
  if not lease or (lease.phase ~= 'leased' and lease.phase ~= 'claimed') or not run_of(lease) then return false end
end
for _, victim in ipairs(input.victims) do
  local lease = get_lease(victim.id)
  if victim.is_frozen then
    begin_freeze(lease, 'gave_way', input.run)
  else
    lease.preempted_for = input.run
    set_lease(lease)
    stop(run_of(lease), 'preempt')
  end
end
return true
