-- The only code that changes a run's state.

local function lane_of(run) return run.lane or call('HGET', submission_key(run.submission), 'lane') end

-- Lanes sort by priority and then by member, so ids are padded to sort as numbers.
local function member(id) return string.format('%012d', id) end

local function enter_lane(run)
  if call('EXISTS', 'gpuq:parents:' .. run.submission) == 1 then return end
  local lane = lane_of(run)
  call('ZADD', 'gpuq:lane:' .. lane, -run.priority, member(run.id))
  call('SADD', 'gpuq:lanes', lane)
end

local function leave_lane(run)
  local lane = lane_of(run)
  call('ZREM', 'gpuq:lane:' .. lane, member(run.id))
  if call('EXISTS', 'gpuq:lane:' .. lane) == 0 then call('SREM', 'gpuq:lanes', lane) end
end

-- A chore applies one verb to all runs of a submission, a chunk at a time. Anybody may carry it on.
local function add_chore(verb, submission, reason)
  local chore = cjson.encode({verb = verb, submission = submission, reason = reason, next = 0})
  call(verb == 'create' and 'RPUSH' or 'LPUSH', 'gpuq:chores', chore)
end

local function meets(state, outcome) return outcome == 'any' or (outcome == 'success') == (state == 'completed') end

local function unmet(id, state)
  return 'run ' .. id .. ', which it waited for, ' .. (state == 'cancelled' and 'was ' or '') .. state
end

local function tell_dependants(run)
  for submission, outcome in pairs(hash('gpuq:dependants:' .. run.id) or {}) do
    local parents = 'gpuq:parents:' .. submission
    if call('SISMEMBER', parents, run.id) == 1 then
      if meets(run.state, outcome) then
        call('SREM', parents, run.id)
        if call('EXISTS', parents) == 0 then add_chore('unblock', submission) end
      elseif call('HSETNX', submission_key(submission), 'doomed', unmet(run.id, run.state)) == 1 then
        add_chore('cancel', submission, unmet(run.id, run.state))
      end
    end
  end
  call('DEL', 'gpuq:dependants:' .. run.id)
end

local function conclude(run, at)
  call('HSET', run_key(run.id), 'ended_at', at)
  call('LPUSH', 'gpuq:latest', run.id)
  call('LTRIM', 'gpuq:latest', 0, 99)
  tell_dependants(run)
  local key = submission_key(run.submission)
  if call('HINCRBY', key, 'open', -1) == 0 then
    local group, notify = unpack(call('HMGET', key, 'group', 'notify'))
    call('HDEL', 'gpuq:estimates', group)
    if notify then call('ZADD', 'gpuq:notices', now, run.submission) end
  end
end

local function move(run, state, reason, at)
  if run.state == 'staged' then leave_lane(run) end
  call('ZREM', state_key(run.state), run.id)
  call('ZADD', state_key(state), run.id, run.id)
  call('HSET', run_key(run.id), 'state', state, 'reason', reason or '')
  run.state = state
  note_change(run.id)
  if state == 'staged' then enter_lane(run) end
  if has_ended(state) then conclude(run, at or now) end
end

-- Makes the runs `first`, `first + 1`, ... of a submission from their rows.
local function create_runs(id, first, rows)
  local lane, priority, held, doomed = unpack(call('HMGET', submission_key(id), 'lane', 'priority', 'held', 'doomed'))
  local state = held and 'held' or 'staged'
  local by_id, by_priority = {}, {}
  for i, row in ipairs(rows) do
    local run = first + i - 1
    call('HSET', run_key(run), 'submission', id, 'state', state, 'priority', priority, 'row', row, 'reason', held or '')
    by_id[2 * i - 1], by_id[2 * i] = run, run
    by_priority[2 * i - 1], by_priority[2 * i] = -priority, member(run)
    note_change(run)
  end
  call('ZADD', state_key(state), unpack(by_id))
  if doomed then
    for run = first, first + #rows - 1 do move(get_run(run), 'cancelled', doomed) end
  elseif not held and call('EXISTS', 'gpuq:parents:' .. id) == 0 then
    call('ZADD', 'gpuq:lane:' .. lane, unpack(by_priority))
    call('SADD', 'gpuq:lanes', lane)
  end
end

-- Returns how many runs it touched, and whether the chore is done.
local function advance(chore, most)
  local last, group = unpack(call('HMGET', submission_key(chore.submission), 'last', 'group'))
  if not last then return 1, true end
  if chore.verb == 'create' then
    local left = call('LLEN', 'gpuq:rows:' .. group)
    create_runs(chore.submission, last - left + 1, call('LPOP', 'gpuq:rows:' .. group, most))
    return math.min(left, most), left <= most
  end
  local from = math.max(chore.next, tonumber(chore.submission))
  local ids = call('ZRANGEBYSCORE', state_key('staged'), from, last, 'LIMIT', 0, most)
  if chore.verb == 'cancel' then
    for _, id in ipairs(call('ZRANGEBYSCORE', state_key('held'), from, last, 'LIMIT', 0, most)) do
      ids[#ids + 1] = id
    end
  end
  for _, id in ipairs(ids) do
    local run = get_run(id)
    if chore.verb == 'unblock' then
      enter_lane(run)
      note_change(run.id)
      chore.next = run.id + 1
    else
      move(run, chore.verb == 'hold' and 'held' or 'cancelled', chore.reason)
    end
  end
  return math.max(#ids, 1), #ids < most
end

local function do_chores()
  local budget = CHUNK
  while budget > 0 do
    local text = call('LPOP', 'gpuq:chores')
    if not text then return end
    local chore = cjson.decode(text)
    local touched, done = advance(chore, budget)
    if not done then call('LPUSH', 'gpuq:chores', cjson.encode(chore)) end
    budget = budget - touched
  end
end

-- The runs as Python's StoredRun reads them, with each submission once.
local function read_runs(ids)
  local runs, submissions = {}, {}
  for _, id in ipairs(ids) do
    local run = get_run(id)
    if run then
      runs[#runs + 1] = run
      if not submissions[run.submission] then
        local submission = hash(submission_key(run.submission))
        submission.parents = call('SRANDMEMBER', 'gpuq:parents:' .. run.submission, 10)
        for _, parent in ipairs(submission.parents) do
          if call('HGET', run_key(parent), 'state') == 'held' then
            submission.held_parent = math.max(submission.held_parent or 0, tonumber(parent))
          end
        end
        submissions[run.submission] = submission
      end
    end
  end
  return {runs = runs, submissions = submissions}
end
