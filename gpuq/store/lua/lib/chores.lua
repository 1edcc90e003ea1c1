-- A chore is work on more runs than one script may touch. It is done a chunk at a time, by anybody.
-- Each verb takes the chore and a budget, and returns how much of that it used and whether the chore is done.

local function dependency_failed(parent, state)
  return cjson.encode({code = 'dependency_failed', parent = tonumber(parent), parent_state = state})
end

-- About what Redis needs to note that a submission waits for one run.
local PARENT_BYTES = 128

-- Charges a submission itself, and those of its blobs that its owner did not have yet, as `charge` does.
local function charge_submission(id)
  local key, owner = submission_key(id), member_of(id)
  if not owner then return end
  charge(id, call('HSTRLEN', key, 'submission') + PARENT_BYTES * call('SCARD', 'gpuq:parents:' .. id))
  for digest in string.gmatch(call('HGET', key, 'blobs'), '%S+') do
    if call('HSETNX', 'gpuq:blob_owners', digest, owner) == 1 then
      call('HINCRBY', 'gpuq:stored_bytes', owner, call('STRLEN', 'gpuq:blob:' .. digest))
    end
  end
end

-- The parent in a child's row, and its state. Only a rerun may go on without its parent.
local function parent_in(row)
  local fields = cjson.decode(row)
  local parent = string.format('%d', fields.parent)
  return parent, call('HGET', run_key(parent), 'state') or fields.replaces and 'completed' or 'cancelled'
end

-- Indexes new children, and lets those whose parents have ended go on, or cancels them.
local function link_children(first, parents, states, doomed)
  local entries = {}
  for i, parent in ipairs(parents) do entries[2 * i - 1], entries[2 * i] = '0', child_entry(parent, first + i - 1) end
  call('ZADD', 'gpuq:children', unpack(entries))
  for i, state in ipairs(states) do
    local reason = has_ended(state) and state ~= 'completed' and dependency_failed(parents[i], state) or doomed
    local child = (reason or state == 'completed') and get_run(first + i - 1)
    if reason then
      move(child, 'cancelled', reason)
    elseif child and child.state == 'staged' then
      enter_bucket(child)
    end
  end
end

-- Makes the runs `first`, `first + 1`, ... of a submission. A row may begin with a priority of its own.
local function create_runs(id, first, rows)
  local shape, usual, held, doomed, begin_at, are_children = unpack(
    call('HMGET', submission_key(id), 'shape', 'priority', 'held', 'doomed', 'begin_at', 'are_children'))
  local state = held and 'held' or 'staged'
  local by_id, by_priority, parents, parent_states, bytes = {}, {}, {}, {}, 0
  for i, text in ipairs(rows) do
    local run, brace = first + i - 1, string.find(text, '{', 1, true)
    local priority, row = brace > 1 and string.sub(text, 1, brace - 1) or usual, string.sub(text, brace)
    local links = {}
    if are_children then
      parents[i], parent_states[i] = parent_in(row)
      links = parent_states[i] == 'completed' and {'parent', parents[i]} or {'parent', parents[i], 'awaits', parents[i]}
    else
      by_priority[2 * i - 1], by_priority[2 * i] = -priority, padded_id(run)
    end
    call('HSET', run_key(run), 'submission', id, 'state', state, 'priority', priority, 'row', row, 'reason', held or '',
      unpack(links))
    by_id[2 * i - 1], by_id[2 * i] = run, run
    bytes = bytes + #row
    note_run(run)
  end
  if first == tonumber(id) then charge_submission(id) end
  charge(id, bytes)
  index('ZADD', state, id, unpack(by_id))
  if are_children then
    link_children(first, parents, parent_states, doomed)
  elseif doomed then
    for run = first, first + #rows - 1 do move(get_run(run), 'cancelled', doomed) end
  elseif not held and begin_at then
    for run = first, first + #rows - 1 do enter_bucket(get_run(run)) end
  elseif not held and not has_parents(id) then
    add_to_bucket(shape, unpack(by_priority))
  end
end

local function runs_of(submission, state, from, most)
  local last = call('HGET', submission_key(submission), 'last')
  return last and call('ZRANGEBYSCORE', state_key(state), from or submission, last, 'LIMIT', 0, most) or {}
end

local verbs = {}

function verbs.create(chore, most)
  local last, group = unpack(call('HMGET', submission_key(chore.submission), 'last', 'group'))
  local left = last and call('LLEN', 'gpuq:rows:' .. group) or 0
  if left > 0 then create_runs(chore.submission, last - left + 1, call('LPOP', 'gpuq:rows:' .. group, most)) end
  return math.min(left, most), left <= most
end

function verbs.unblock(chore, most)
  local ids = runs_of(chore.submission, 'staged', chore.next, most)
  for _, id in ipairs(ids) do
    enter_bucket(get_run(id))
    note_run(tonumber(id))
    chore.next = id + 1
  end
  return #ids, #ids < most
end

function verbs.hold(chore, most)
  local ids = runs_of(chore.submission, 'staged', nil, most)
  for _, id in ipairs(ids) do move(get_run(id), 'held', chore.reason) end
  return #ids, #ids < most
end

function verbs.cancel(chore, most)
  local ids = runs_of(chore.submission, 'staged', nil, most)
  for _, id in ipairs(runs_of(chore.submission, 'held', nil, most - #ids)) do ids[#ids + 1] = id end
  for _, id in ipairs(ids) do move(get_run(id), 'cancelled', chore.reason) end
  return #ids, #ids < most
end

-- Tells the submissions that wait for a run how it has ended.
function verbs.tell(chore, most)
  local key, reason = 'gpuq:dependants:' .. chore.parent, dependency_failed(chore.run or chore.parent, chore.state)
  local flat = call('HRANDFIELD', key, most, 'WITHVALUES')
  for i = 1, #flat, 2 do
    local submission, dependency = flat[i], flat[i + 1]
    local parents = 'gpuq:parents:' .. submission
    call('HDEL', key, submission)
    if SATISFIED_BY[dependency][chore.state] then
      if call('SREM', parents, chore.parent) == 1 and not has_parents(submission) then
        add_chore({verb = 'unblock', submission = submission})
      end
    elseif has_parents(submission) and call('HSETNX', submission_key(submission), 'doomed', reason) == 1 then
      add_chore({verb = 'cancel', submission = submission, reason = reason})
    end
  end
  return #flat / 2, call('EXISTS', key) == 0
end

-- Lets the children of a run that has completed go on, and cancels those of any other.
function verbs.tell_children(chore, most)
  local entries = child_entries(chore.parent, chore.after, most)
  for _, entry in ipairs(entries) do
    local child = get_run(tonumber(string.match(entry, ':(%d+)')))
    if child.awaits and is_waiting(child) and chore.state == 'completed' then
      call('HDEL', run_key(child.id), 'awaits')
      child.awaits = nil
      if child.state == 'staged' then enter_bucket(child) end
      note_run(child.id)
    elseif child.awaits and is_waiting(child) then
      move(child, 'cancelled', dependency_failed(chore.parent, chore.state))
    end
    chore.after = entry
  end
  return #entries, #entries < most
end

local function chores_left()
  return call('LLEN', 'gpuq:chores') + #call('ZRANGEBYSCORE', 'gpuq:deferred', '-inf', now, 'LIMIT', 0, 1)
end

local function admit_due_runs(most)
  local ids = call('ZRANGEBYSCORE', 'gpuq:deferred', '-inf', now, 'LIMIT', 0, most)
  for _, id in ipairs(ids) do
    call('ZREM', 'gpuq:deferred', id)
    enter_bucket(get_run(tonumber(id)))
    note_run(tonumber(id))
  end
  return #ids
end

local function do_chores()
  local budget = CHUNK - admit_due_runs(CHUNK)
  while budget > 0 do
    local text = call('LPOP', 'gpuq:chores')
    if not text then return end
    local chore = cjson.decode(text)
    local used, is_done = verbs[chore.verb](chore, budget)
    if not is_done then call('LPUSH', 'gpuq:chores', cjson.encode(chore)) end
    budget = budget - math.max(used, 1)
  end
end
