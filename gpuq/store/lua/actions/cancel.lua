-- In and out: as each_run.
return each_run(function(run)
  if is_waiting(run) then move(run, 'cancelled', CANCELLED) end
  if run.state == 'running' then stop(run, 'cancel') end
  return run.state == 'cancelled' or run.state == 'running'
end)
