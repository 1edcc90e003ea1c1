-- In: as each_run; changes {options, changeable}; priority and limit {group, max_parallel, sweep} if they
--     are to be set. A time limit or max_parallel of 0 is none. Unless it is a ranking, edits {id: Python's Edit}.
-- Out: as each_run.
local changes, changeable, limit = input.changes.options, input.changes.changeable, input.limit

local function reshaped(shape, run, edit)
  for name, value in pairs(edit.shape) do shape[name] = value ~= cjson.null and value or nil end
  if changes.time_s then
    shape.grace_s = submission_of(run).options.grace_s
    shape.span_s = changes.time_s > 0 and changes.time_s + shape.grace_s or nil
  end
  if limit then shape.group, shape.max_parallel = limit.group, limit.max_parallel > 0 and limit.max_parallel or nil end
  return shape
end

local function change_lease(run, edit)
  local lease = get_lease(run.lease)
  lease.shape, lease.new_time_s = reshaped(lease.shape, run, edit), changes.time_s or lease.new_time_s
  set_lease(lease)
  tell_worker(lease.worker, 'wake')
end

local function change_options(run)
  for name, value in pairs(changes) do run.changes[name] = value end
  set_json(run_key(run.id), 'changes', run.changes)
  notices().follow_changes(run, changes)
end

-- Whether the run is still what its edit was checked against, and the blobs that were uploaded for it are there.
local function still_fits(edit, run)
  local revision, attempts = unpack(call('HMGET', run_key(run.id), 'revision', 'attempts'))
  if tonumber(revision or 0) ~= edit.revision or edit.row and tonumber(attempts or 0) > 0 then return false end
  for digest in string.gmatch(edit.blobs or '', '%S+') do
    if call('EXISTS', 'gpuq:blob:' .. digest) == 0 then return false end
  end
  return true
end

-- An attempt that names no code ran that of the submit, which is about to be replaced.
local function note_code_of_attempts(run, code)
  for number = 1, tonumber(call('HGET', run_key(run.id), 'attempts') or 0) do
    local attempt = get_json(run_key(run.id), 'attempt:' .. number)
    attempt.code = attempt.code or code
    set_json(run_key(run.id), 'attempt:' .. number, attempt)
  end
end

local function apply_edit(edit, run)
  call('HSET', run_key(run.id), 'revision', edit.revision + 1, 'history', edit.history)
  if edit.row then
    call('HSET', run_key(run.id), 'row', edit.row)
    call('INCR', 'gpuq:params_revision')
  end
  if edit.overlay then
    call('HSET', run_key(run.id), 'overlay', edit.overlay)
    set_own_blobs(run, edit.blobs)
  end
  if edit.code_before then note_code_of_attempts(run, edit.code_before) end
end

-- A ranking is changed on its own, and in any state.
if changeable == 'ranking' then
  return each_run(function(run)
    local bytes_before = own_bytes(run)
    change_options(run)
    charge(run.submission, own_bytes(run) - bytes_before)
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
  local edit = input.edits[tostring(run.id)]
  if not edit or not still_fits(edit, run) then return false end

  local bytes_before = own_bytes(run)
  if run.state == 'staged' then leave_bucket(run) end
  run.priority = input.priority or run.priority
  call('HSET', run_key(run.id), 'priority', run.priority)
  if next(changes) then change_options(run) end
  apply_edit(edit, run)
  charge(run.submission, own_bytes(run) - bytes_before)
  if changes.time_s or limit or next(edit.shape) then
    run.shape = cjson.encode(reshaped(cjson.decode(shape_of(run)), run, edit))
    call('HSET', run_key(run.id), 'shape', run.shape)
  end
  if run.state == 'staged' then enter_bucket(run) end
  if run.state == 'running' then change_lease(run, edit) end
  note_run(run.id)
  return true
end)
