-- In: as each_run; changes {options, shape, changeable}; priority and limit {group, max_parallel, sweep} if they
--     are to be set. A time limit or max_parallel of 0 is none.
-- Out: as each_run.
local changes, changeable, limit = input.changes.options, input.changes.changeable, input.limit

local function reshaped(shape, run)
  for name, value in pairs(input.changes.shape) do shape[name] = value ~= cjson.null and value or nil end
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
  notices().follow_changes(run, changes)
end

-- A ranking is changed on its own, and in any state.
if changeable == 'ranking' then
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
  if not (is_waiting(run) or changeable == 'unended' and run.state == 'running') then return false end
  if run.state == 'running' and is_too_late_to_set(run, changes) then return false end
  if run.state == 'staged' then leave_bucket(run) end
  run.priority = input.priority or run.priority
  call('HSET', run_key(run.id), 'priority', run.priority)
  if next(changes) then change_options(run) end
  if changes.time_s or limit or next(input.changes.shape) then
    run.shape = cjson.encode(reshaped(cjson.decode(shape_of(run)), run))
    call('HSET', run_key(run.id), 'shape', run.shape)
  end
  if run.state == 'staged' then enter_bucket(run) end
  if run.state == 'running' then change_lease(run) end
  note_run(run.id)
  return true
end)
