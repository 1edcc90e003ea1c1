-- Only records an intervention. In and out: as each_run.
return each_run(function() return true end)
