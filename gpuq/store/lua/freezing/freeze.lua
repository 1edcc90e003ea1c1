-- Asks for runs to be frozen until `thaw`. In and out: as each_run.
return each_run(function(run)
  local lease = run.state == 'running' and get_lease(run.lease)
  if not lease or lease.stop then return false end
  if is_frozen_or_on_the_way(lease) then
    if lease.phase == 'thawing' then enter_phase(lease, 'freezing') end
    lease.freezing.cause, lease.freezing.is_held = 'asked', true
    set_lease_and_wake(lease)
  elseif can_freeze(lease, 'asked') then
    begin_freeze(lease, 'asked')
  else
    return false
  end
  return true
end)
