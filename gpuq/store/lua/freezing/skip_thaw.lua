-- Has frozen runs ended without a thaw. They are cancelled, unless they were requeued. In and out: as each_run.
return each_run(function(run)
  local lease = run.state == 'running' and get_lease(run.lease)
  if not lease or not is_frozen_or_on_the_way(lease) then return false end
  lease.freezing.skips_thaw = true
  mark_stop(lease, lease.stop or 'cancel')
  set_lease_and_wake(lease)
  return true
end)
