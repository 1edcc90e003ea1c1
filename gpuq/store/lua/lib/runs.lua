-- The only code that changes a run's state.

local function run_key(id) return 'gpuq:run:' .. id end
local function submission_key(id) return 'gpuq:submission:' .. id end
local function state_key(state, owner) return 'gpuq:state:' .. state .. (owner and ':' .. owner or '') end
local function has_ended(state) return next(TRANSITIONS[state]) == nil end
local function is_waiting(run) return run.state == 'staged' or run.state == 'held' end

local function get_run(id)
  local state, submission, priority, shape, lease, changes, parent, awaits = unpack(
    call('HMGET', run_key(id), 'state', 'submission', 'priority', 'shape', 'lease', 'changes', 'parent', 'awaits'))
  if not state then return nil end
  return {
    id = tonumber(id), state = state, submission = submission, priority = priority, shape = shape,
    lease = tonumber(lease), changes = changes and cjson.decode(changes) or {},
    parent = parent, awaits = awaits, -- of a child. It awaits its parent until that has completed
  }
end

local members = {}

-- The user that a submission's runs run as. It is false on a private queue.
local function member_of(submission)
  if members[submission] == nil then members[submission] = call('HGET', submission_key(submission), 'member') end
  return members[submission]
end

-- Applies ZADD or ZREM to the index of a state, and on a shared queue to its owner's index too.
local function index(command, state, submission, ...)
  call(command, state_key(state), ...)
  if member_of(submission) then call(command, state_key(state, member_of(submission)), ...) end
end

-- Counts bytes that a submission's runs take in the store against their owner's `max_stored`, or gives them back.
local function charge(submission, bytes)
  if not member_of(submission) then return end
  bytes = math.max(bytes, -(call('HGET', submission_key(submission), 'bytes') or 0))
  if bytes == 0 then return end
  call('HINCRBY', submission_key(submission), 'bytes', bytes)
  call('HINCRBY', 'gpuq:stored_bytes', member_of(submission), bytes)
end

local function metrics_bytes(id) return call('HSTRLEN', run_key(id), 'metrics') + call('STRLEN', 'gpuq:curves:' .. id) end

local shapes = {}

local function shape_of(run)
  shapes[run.submission] = shapes[run.submission] or call('HGET', submission_key(run.submission), 'shape')
  return run.shape or shapes[run.submission]
end

-- Buckets sort by priority and then by member, so ids are padded to sort as numbers.
local function padded_id(id) return string.format('%012d', id) end

local function add_to_bucket(shape, ...)
  call('ZADD', 'gpuq:bucket:' .. shape, ...)
  call('SADD', 'gpuq:buckets', shape)
  note_board('buckets', shape)
end

local function has_parents(submission) return call('EXISTS', 'gpuq:parents:' .. submission) == 1 end

-- A run whose begin time is still to come waits outside its bucket, where placement does not see it.
local function enter_bucket(run)
  if run.awaits or has_parents(run.submission) then return end
  local begin_at = run.changes.begin_at or tonumber(call('HGET', submission_key(run.submission), 'begin_at') or 0)
  if begin_at > now then return call('ZADD', 'gpuq:deferred', begin_at, padded_id(run.id)) end
  add_to_bucket(shape_of(run), -run.priority, padded_id(run.id))
end

local function leave_bucket(run)
  if call('ZREM', 'gpuq:deferred', padded_id(run.id)) == 1 then return end
  local shape = shape_of(run)
  if call('ZREM', 'gpuq:bucket:' .. shape, padded_id(run.id)) == 0 then return end
  if call('EXISTS', 'gpuq:bucket:' .. shape) == 0 then call('SREM', 'gpuq:buckets', shape) end
  note_board('buckets', shape)
end

-- Making runs comes last, so that a large sweep holds up nothing else.
local function add_chore(chore)
  call(chore.verb == 'create' and 'RPUSH' or 'LPUSH', 'gpuq:chores', cjson.encode(chore))
end

local function submissions_of(sweep) return string.gmatch(call('HGET', 'gpuq:sweeps', sweep) or '', '%d+') end

local function has_open_runs(sweep)
  for id in submissions_of(sweep) do
    if call('HGET', submission_key(id), 'open') ~= '0' then return true end
  end
  return false
end

-- A sweep stands among a submission's parents under this name.
local function as_parent(sweep) return 'sweep:' .. sweep end

-- The dependants under this name are cancelled by any run of the stage that does not complete.
local function as_whole_stage(stage) return 'stage:' .. stage end

-- Up to `most` entries of gpuq:children for one parent, after the entry `after`.
local function child_entries(parent, after, most)
  return call('ZRANGEBYLEX', 'gpuq:children', '(' .. (after or padded_id(parent)), '(' .. padded_id(parent) .. ';',
    'LIMIT', 0, most)
end

local index_ended_run -- defined in usage.lua
local tell_if_finished -- defined in stages.lua
local notices -- defined in notices.lua

local function conclude(run, at)
  call('HSET', run_key(run.id), 'ended_at', at)
  index_ended_run(run)
  call('LPUSH', 'gpuq:latest', run.id)
  call('LTRIM', 'gpuq:latest', 0, 99)
  if call('EXISTS', 'gpuq:dependants:' .. run.id) == 1 then
    add_chore({verb = 'tell', parent = run.id, state = run.state})
  end
  if #child_entries(run.id, nil, 1) > 0 then add_chore({verb = 'tell_children', parent = run.id, state = run.state}) end
  local key = submission_key(run.submission)
  local is_last = call('HINCRBY', key, 'open', -1) == 0
  if (is_last or run.state == 'failed') and call('HEXISTS', key, 'notify') == 1 then
    notices().tell_of_end(run, is_last)
  end
  if is_last then
    local shape, sweep = unpack(call('HMGET', key, 'shape', 'sweep'))
    if sweep and not has_open_runs(sweep) then
      local group = cjson.decode(shape).group or call('HGET', submission_key(submissions_of(sweep)()), 'group')
      if group and call('HDEL', 'gpuq:estimates', group) == 1 then note_board('estimates', group) end
      if group and call('HDEL', 'gpuq:packings', group) == 1 then note_board('packings', group) end
      tell_if_finished(sweep)
    end
  end
  -- Added last, so that it is done before the end of the sweep lets them go on.
  local stage = run.parent and run.state ~= 'completed' and as_whole_stage(call('HGET', key, 'sweep'))
  if stage and call('EXISTS', 'gpuq:dependants:' .. stage) == 1 then
    add_chore({verb = 'tell', parent = stage, run = run.id, state = run.state})
  end
end

local function check_transition(run, state)
  if not TRANSITIONS[run.state][state] then
    error({err = 'ILLEGAL run ' .. run.id .. ' is ' .. run.state .. ', and can not become ' .. state})
  end
end

-- `reason` is JSON, and `at` the time of an end that is already past.
local function move(run, state, reason, at)
  check_transition(run, state)
  if run.state == 'staged' then leave_bucket(run) end
  if run.state == 'running' and reason and cjson.decode(reason).code == 'stopped_early' then
    index('ZADD', 'stopped_early', run.submission, run.id, run.id)
  end
  if run.state == 'running' and not has_ended(state) then call('SADD', 'gpuq:restaged', run.id) end
  index('ZREM', run.state, run.submission, run.id)
  index('ZADD', state, run.submission, run.id, run.id)
  call('HSET', run_key(run.id), 'state', state, 'reason', reason or '')
  run.state = state
  note_run(run.id)
  if state == 'staged' then enter_bucket(run) end
  if has_ended(state) then conclude(run, at or now) end
end

local function warn(id, sentence)
  if call('EXISTS', run_key(id)) == 0 then return end
  local warnings = get_json(run_key(id), 'warnings') or {}
  for _, known in ipairs(warnings) do
    if known == sentence then return end
  end
  if #warnings >= 20 then return end
  warnings[#warnings + 1] = sentence
  set_json(run_key(id), 'warnings', warnings)
  note_run(tonumber(id))
end

-- Stores a run's metrics, unless it has later ones. In: run, attempt, revision, summary (as text), curves (optional).
local function put_metrics(update)
  local key = run_key(update.run)
  local submission, attempt, revision, is_reranked = unpack(
    call('HMGET', key, 'submission', 'metrics_attempt', 'metrics_revision', 'is_reranked'))
  attempt, revision = tonumber(attempt or 0), tonumber(revision or 0)
  local is_stale = attempt > update.attempt or (attempt == update.attempt and revision > update.revision)
  if not submission or is_stale then return end
  local bytes_before = metrics_bytes(update.run)
  call('HSET', key, 'metrics', update.summary, 'metrics_attempt', update.attempt, 'metrics_revision', update.revision)
  -- Its worker may not have heard of the new ranking yet.
  if is_reranked then call('HINCRBY', 'gpuq:to_rescore', update.run, 1) end
  if update.curves then call('SET', 'gpuq:curves:' .. update.run, update.curves) end
  charge(submission, metrics_bytes(update.run) - bytes_before)
end

local ALIKE = {
  'submission', 'state', 'priority', 'reason', 'ended_at', 'shape', 'changes', 'is_pruned', 'interventions',
  'revision', 'history', 'overlay', 'made_directory', 'awaits',
}

-- The row of a run that differs from `other` in nothing else, as most of a waiting sweep do.
local function row_if_like(other, id)
  if not other or other.attempts or other.warnings or other.metrics then return nil end
  local own = call('HMGET', run_key(id), 'row', 'attempts', 'warnings', 'metrics', unpack(ALIKE))
  for position, field in ipairs(ALIKE) do
    if own[4 + position] ~= (other[field] or false) then return nil end
  end
  return not (own[2] or own[3] or own[4]) and own[1]
end

-- The runs as Python's StoredRun reads them, with each submission once. Those that are like the run before them
-- are in its `like_ids` and `like_rows`. Large ones end the reply early: `read` is how many of the ids it covers.
local function read_runs(ids)
  local runs, submissions, overlays, bytes = {}, {}, {}, 0
  for position, id in ipairs(ids) do
    local before = runs[#runs]
    local row = row_if_like(before, id)
    local run = not row and hash(run_key(id))
    if row then
      before.like_ids, before.like_rows, bytes = before.like_ids or {}, before.like_rows or {}, bytes + #row
      table.insert(before.like_ids, id)
      table.insert(before.like_rows, row)
    elseif run then
      run.id, runs[#runs + 1], bytes = id, run, bytes + #run.row + #(run.metrics or '')
      bytes = bytes + #(run['attempt:1'] or '') * (run.attempts or 0)
      bytes = bytes + #(run.history or '') + #(run.changes or '')
      if run.overlay and not overlays[run.overlay] then
        overlays[run.overlay] = call('GET', 'gpuq:blob:' .. run.overlay)
        bytes = bytes + #overlays[run.overlay]
      end
      run.is_parent_held = run.awaits and call('HGET', run_key(run.awaits), 'state') == 'held' or nil
      if not submissions[run.submission] then
        local submission = hash(submission_key(run.submission))
        submission.parents = call('SRANDMEMBER', 'gpuq:parents:' .. run.submission, 10)
        for _, parent in ipairs(submission.parents) do
          if call('HGET', run_key(parent), 'state') == 'held' then
            submission.held_parent = math.max(submission.held_parent or 0, tonumber(parent))
          end
        end
        submissions[run.submission], bytes = submission, bytes + #submission.submission
      end
    end
    if bytes > REPLY_BYTES then return {runs = runs, submissions = submissions, overlays = overlays, read = position} end
  end
  return {runs = runs, submissions = submissions, overlays = overlays, read = #ids}
end
