-- Notes that the logs of runs that have ended are to go, and lets their snapshots go. In and out: as each_run.
return each_run(function(run)
  if not has_ended(run.state) then return false end
  if call('HSETNX', run_key(run.id), 'is_pruned', 1) == 1 then
    call('SETBIT', 'gpuq:pruned', run.id, 1) -- for the hosts that are away
    call('HINCRBY', submission_key(run.submission), 'pruned', 1)
    release_logs(run)
    prune_own_snapshot(run)
    prune_snapshot(run)
  end
  return true
end)
