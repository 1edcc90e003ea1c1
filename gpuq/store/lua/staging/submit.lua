-- Stores a submission and stages its runs, or changes nothing.
-- In: key, fingerprint, remember_s, deadline, submission, shape, group, priority, held, notify, begin_at, is_sweep,
--     extends (a sweep), parent_sweeps, parents {id: dependency}, blobs {hash: text}, count, member, host, max_waiting,
--     parent_stages (those of parent_sweeps whose runs must complete),
--     origin (the sweep that it reruns), after_each, advance {stage, after, through},
--     and rows unless they were uploaded to gpuq:rows:<group>.
-- Out: {first, last, sweep} or {refused, run or sweep}.
local known = call('GET', 'gpuq:key:' .. input.key)
if known then
  known = cjson.decode(known)
  return known.fingerprint == input.fingerprint and known or {refused = 'key'}
end
-- The caller has stopped waiting, and must not be surprised long after.
if now > input.deadline then return {refused = 'late'} end
if not input.rows and call('LLEN', 'gpuq:rows:' .. input.group) ~= input.count then return {refused = 'late'} end
local advance = input.advance
if advance and advance.stage and not is_stage_at(advance.stage, advance.after) then return {refused = 'stage'} end

-- The runs of a large sweep are made later, and count from now on.
local function waiting_runs(member)
  local count = call('ZCARD', state_key('staged', member)) + call('ZCARD', state_key('held', member))
  for _, text in ipairs(call('LRANGE', 'gpuq:chores', 0, -1)) do
    local chore = cjson.decode(text)
    if chore.verb == 'create' and member_of(chore.submission) == member then
      count = count + call('LLEN', 'gpuq:rows:' .. call('HGET', submission_key(chore.submission), 'group'))
    end
  end
  return count
end
if input.max_waiting and waiting_runs(input.member) + input.count > input.max_waiting then
  return {refused = 'waiting', waiting = waiting_runs(input.member)}
end

local open, doomed = {}, nil
for id, dependency in pairs(input.parents) do
  local state = call('HGET', run_key(id), 'state')
  if not state then return {refused = 'parent', run = id} end
  if not has_ended(state) then
    open[#open + 1] = id
  elseif not SATISFIED_BY[dependency][state] then
    doomed = dependency_failed(id, state)
  end
end

for _, sweep in ipairs(input.parent_sweeps) do
  if call('HEXISTS', 'gpuq:sweeps', sweep) == 0 then return {refused = 'sweep', sweep = sweep} end
  if is_unfinished(sweep) then
    open[#open + 1], input.parents[as_parent(sweep)] = as_parent(sweep), 'any'
  end
end
local earlier = input.extends and call('HGET', 'gpuq:sweeps', input.extends)
if input.extends and not earlier then return {refused = 'sweep', sweep = input.extends} end

local last = call('INCRBY', 'gpuq:last_run', input.count)
local first = last - input.count + 1
local key = submission_key(first)
local blobs = {}
for digest, text in pairs(input.blobs) do
  if call('HINCRBY', 'gpuq:blob_users', digest, 1) == 1 then call('SET', 'gpuq:blob:' .. digest, text) end
  blobs[#blobs + 1] = digest
end
call('HSET', key, 'submission', input.submission, 'shape', input.shape, 'group', input.group, 'last', last,
  'priority', input.priority, 'submitted_at', now, 'open', input.count, 'kept', input.count,
  'blobs', table.concat(blobs, ' '))
local sweep = input.extends or input.is_sweep and call('INCR', 'gpuq:last_sweep') or nil
if sweep then call('HSET', 'gpuq:sweeps', sweep, earlier and earlier .. ' ' .. first or first) end
if sweep and input.origin and not input.extends then add_rerun(sweep, input.origin) end
if advance and advance.stage then advance_stage(sweep, advance.through) end
if advance and not advance.stage then add_stage(sweep, input.after_each, advance.through) end
if sweep then leave_stages_behind(sweep) end
local optional = {
  sweep = sweep, held = input.held, notify = input.notify, doomed = doomed, begin_at = input.begin_at,
  member = input.member, are_children = input.after_each and 1,
}
for field, value in pairs(optional) do
  call('HSET', key, field, value)
end
local person = input.member and get_person(input.member)
if person and (person.host ~= input.host or person.is_deleted) then
  person.host, person.is_deleted = input.host, nil
  set_person(input.member, person)
end
local name = tostring(first)
for _, id in ipairs(open) do call('HSET', 'gpuq:dependants:' .. id, name, input.parents[id]) end
for _, stage in ipairs(input.parent_stages) do
  if is_unfinished(stage) then call('HSET', 'gpuq:dependants:' .. as_whole_stage(stage), name, 'success') end
end
for from = 1, #open, CHUNK do
  call('SADD', 'gpuq:parents:' .. first, unpack(open, from, math.min(#open, from + CHUNK - 1)))
end

if input.rows then
  create_runs(first, first, input.rows)
else
  call('PERSIST', 'gpuq:rows:' .. input.group)
  add_chore({verb = 'create', submission = first})
  note_run(first)
end
local result = {first = first, last = last, sweep = sweep, fingerprint = input.fingerprint}
call('SET', 'gpuq:key:' .. input.key, cjson.encode(result), 'EX', input.remember_s)
return result
