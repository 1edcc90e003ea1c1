-- In and out: as each_run.
return each_run(function(run)
  if run.state == 'staged' then move(run, 'held', '{"code":"held"}') end
  return run.state == 'held'
end)
