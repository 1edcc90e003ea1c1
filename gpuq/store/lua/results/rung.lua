-- Records that a setting has passed a rung, or stops all of its runs that have not ended.
-- In: sweep, ranking, setting, lease (of the run that judged), decision, reason (as text), runs (the setting's),
--     unless_completed (runs), is_repeated (the decision is an earlier one, applied to runs that were added since).
local key, field, decision = 'gpuq:rungs:' .. input.sweep, input.ranking .. ' ' .. input.setting, input.decision
local record, lease = get_json(key, field) or {traces = {}}, get_lease(input.lease)
if not lease or not run_of(lease) or lease.stop then return end
if (record.passed or 0) >= decision.rung and not input.is_repeated then return end

local function save()
  if call('HEXISTS', key, field) == 1 then set_json(key, field, record) end
end

if not decision.stop then
  record.passed = decision.rung
  return save()
end
for _, id in ipairs(input.unless_completed) do
  if call('HGET', run_key(id), 'state') == 'completed' then return end
end

record.decision, record.stopped = decision, input.is_repeated and record.stopped or input.runs
save()
for _, id in ipairs(input.runs) do
  local run = get_run(id)
  if run and run.state == 'running' then
    local its_lease = get_lease(run.lease)
    its_lease.decision = decision
    set_lease(its_lease)
    stop(run, 'early')
    run = get_run(id) -- it waits again if its command had not started
  end
  if run and is_waiting(run) then
    move(run, 'cancelled', input.reason)
    index('ZADD', 'stopped_early', run.submission, run.id, run.id)
  end
end
do_chores()
