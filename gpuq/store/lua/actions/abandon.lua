-- Ends an attempt whose worker is unreachable. The lease stays on its GPUs: should the host come back, its worker
-- ends the command and only then frees them.
-- In: as each_run, for one id; lease, revision (of the lease), verdict, reason (as text). Out: as each_run.
return each_run(function(run)
  local lease = run.lease == input.lease and get_lease(run.lease)
  if not lease or lease.revision ~= input.revision or is_online(get_gpu(lease.worker)) then return false end
  check_transition(run, input.verdict.state)
  end_attempt(run, lease, input.verdict.outcome)
  move(run, input.verdict.state, input.reason)
  lease.shape.group = nil
  mark_stop(lease, 'abandon')
  if lease.phase == 'leased' then drop_lease(lease) else set_lease(lease) end
  return true
end)
