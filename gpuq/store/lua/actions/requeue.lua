-- A run that is being cancelled stays so. In and out: as each_run.
return each_run(function(run)
  if run.state ~= 'running' or get_lease(run.lease).stop == 'cancel' then return false end
  stop(run, 'requeue')
  return true
end)
