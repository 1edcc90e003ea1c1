-- In and out: as each_run.
return each_run(function(run)
  if run.state == 'held' then move(run, 'staged') end
  return run.state == 'staged'
end)
