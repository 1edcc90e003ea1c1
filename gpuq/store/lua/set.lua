-- In: as each_run; priority, changes (to the options), limit {group, max_parallel, sweep}: each if it is to be set.
--     A time limit or max_parallel of 0 is none.
-- Out: as each_run.
local changes, limit = input.changes, input.limit

local function reshaped(shape, run)
  if changes.time_s then
    shape.grace_s = submission_of(run).options.grace_s
    shape.span_s = changes.time_s > 0 and changes.time_s + shape.grace_s or nil
  end
  if limit then shape.group, shape.max_parallel = limit.group, limit.max_parallel > 0 and limit.max_parallel or nil end
  return shape
end

local function change_lease(run)
  local lease = get_lease(run.lease)
  lease.shape, lease.new_time_s = reshaped(lease.shape, run), changes.time_s or lease.new_time_s
  set_lease(lease)
  tell_worker(lease.worker, 'wake')
end

local function change_options(run)
  for name, value in pairs(changes) do run.changes[name] = value end
  set_json(run_key(run.id), 'changes', run.changes)
end

-- A ranking is changed on its own, and in any state.
if changes.minimize or changes.rank_by then
  return each_run(function(run)
    change_options(run)
    call('HSET', run_key(run.id), 'is_reranked', 1)
    if call('HEXISTS', run_key(run.id), 'metrics') == 1 then call('HINCRBY', 'gpuq:to_rescore', run.id, 1) end
    note_run(run.id)
    return true
  end)
end
if limit then
  for id in submissions_of(limit.sweep) do call('HSET', submission_key(id), 'max_parallel', limit.max_parallel) end
end
return each_run(function(run)
  local may_be_running = not (input.priority or changes.begin_at)
  if not (is_waiting(run) or may_be_running and run.state == 'running') then return false end
  if run.state == 'running' and is_too_late_to_set(run, changes) then return false end
  if run.state == 'staged' then leave_bucket(run) end
  run.priority = input.priority or run.priority
  call('HSET', run_key(run.id), 'priority', run.priority)
  if next(changes) then change_options(run) end
  if changes.time_s or limit then
    run.shape = cjson.encode(reshaped(cjson.decode(shape_of(run)), run))
    call('HSET', run_key(run.id), 'shape', run.shape)
  end
  if run.state == 'staged' then enter_bucket(run) end
  if run.state == 'running' then change_lease(run) end
  note_run(run.id)
  return true
end)
