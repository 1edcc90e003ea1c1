-- Ends an attempt, frees its GPUs and writes its verdict, if the facts that the verdict was made on still hold.
-- In: lease, revision (of the lease), revisions (of its GPUs), sweep_results (if the verdict rests on them),
--     verdict (none for a lease without a run), reason, shape and holds_sweep (its parts, as text), warnings, age_s,
--     metrics (its last, which are stored whatever becomes of the verdict).
-- Out: "done", "stale", or "gone" if there is no such lease.
if input.metrics then put_metrics(input.metrics) end
local lease, verdict = get_lease(input.lease), input.verdict
if not lease then return 'gone' end
local run = run_of(lease)
if not run then
  drop_lease(lease)
  return 'done'
end

local submission = submission_key(run.submission)
if lease.revision ~= input.revision or not are_unchanged(input.revisions) then return 'stale' end
if input.sweep_results then
  local ended, failed = unpack(call('HMGET', submission, 'results', 'failures'))
  local seen = input.sweep_results
  if tonumber(ended or 0) ~= seen.ended or tonumber(failed or 0) ~= seen.failed then return 'stale' end
end
check_transition(run, verdict.state)

drop_lease(lease)
local attempt = end_attempt(run, lease, verdict.outcome, input.age_s)
for _, sentence in ipairs(input.warnings) do warn(run.id, sentence) end
for key, health in pairs(verdict.health) do
  local gpu = get_gpu(key)
  gpu.health = health
  set_gpu(gpu)
end
if verdict.estimate_mib then raise_estimate(lease.shape.group, verdict.estimate_mib) end
if verdict.spends_retry then call('HINCRBY', run_key(run.id), 'retried', 1) end
if input.shape then
  run.shape = input.shape
  call('HSET', run_key(run.id), 'shape', run.shape)
end
move(run, verdict.state, input.reason, attempt.ended_at)
if verdict.state == 'held' then notices().tell_of_run(run, {kind = 'run.held'}) end
if verdict.counts_for_sweep then
  call('HINCRBY', submission, 'results', 1)
  call('HINCRBY', submission, 'failures', verdict.state == 'failed' and 1 or 0)
end
if lease.sweep and verdict.counts_for_sweep and verdict.state ~= 'failed' then
  local pace = get_json('gpuq:paces', lease.sweep) or {runs = 0, seconds = 0}
  pace.runs = pace.runs + 1
  for _, interval in ipairs(intervals_of(run)) do pace.seconds = pace.seconds + interval.to - interval.from end
  set_json('gpuq:paces', lease.sweep, pace)
end
if input.holds_sweep then
  call('HSET', submission, 'held', input.holds_sweep)
  add_chore({verb = 'hold', submission = run.submission, reason = input.holds_sweep})
  notices().tell_of_hold(run.submission, verdict.holds_sweep.failures)
end

for _, home in ipairs((verdict.outcome.log_bytes or 0) > 0 and call('SMEMBERS', 'gpuq:homes') or {}) do
  if home ~= attempt.home then call('HSET', 'gpuq:inbox:' .. home, run.id .. '.' .. lease.attempt, lease.worker) end
end
if #granted_keys(lease) > 0 then
  call('LPUSH', 'gpuq:timeline', cjson.encode({
    run = run.id, gpu_keys = granted_keys(lease), started_at = attempt.started_at, ended_at = attempt.ended_at,
    state = has_ended(verdict.state) and verdict.state or lease.stop and 'cancelled' or 'failed',
    stop = lease.stop, freezes = attempt.freezes,
  }))
  call('LTRIM', 'gpuq:timeline', 0, KEPT_TIMELINE - 1)
end
do_chores()
return 'done'
