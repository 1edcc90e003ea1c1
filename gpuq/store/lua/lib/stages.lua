-- How sweeps and runs belong together.
--   gpuq:origins:<sweep>, gpuq:reruns:<sweep>  the sweeps that it is a rerun of, and its reruns, however indirect
--   gpuq:stage:<sweep>     of a sweep from --after-each: the sweep that it `follows`, and `through` which of its runs
--   gpuq:stages:<sweep>    the stages that follow it
--   gpuq:stages_behind     those that lack children for some runs. The service stages them
--   gpuq:stages_cancelled  those that are to get none
--   gpuq:children          "<parent>:<child>" for each child, in order

local function with_relatives(sweep, relation)
  local found = call('SMEMBERS', 'gpuq:' .. relation .. ':' .. sweep)
  table.insert(found, 1, sweep)
  return found
end

-- Whether the sweep or a rerun of it has runs to end, or is a stage that is about to get some.
local function is_unfinished(sweep)
  for _, each in ipairs(with_relatives(sweep, 'reruns')) do
    if has_open_runs(each) then return true end
  end
  while sweep do
    if call('SISMEMBER', 'gpuq:stages_behind', sweep) == 1 then return true end
    sweep = call('HGET', 'gpuq:stage:' .. sweep, 'follows')
  end
  return false
end

function tell_if_finished(sweep)
  for _, each in ipairs(with_relatives(sweep, 'origins')) do
    if call('EXISTS', 'gpuq:dependants:' .. as_parent(each)) == 1 and not is_unfinished(each) then
      for _, parent in ipairs({as_whole_stage(each), as_parent(each)}) do
        add_chore({verb = 'tell', parent = parent, state = 'completed'})
      end
    end
  end
end

-- For a stage that has stopped being behind without getting any run, whose end would have told.
local function tell_stages_if_finished(stage)
  tell_if_finished(stage)
  for _, next_stage in ipairs(call('SMEMBERS', 'gpuq:stages:' .. stage)) do tell_stages_if_finished(next_stage) end
end

-- Notes that a stage has its children for the runs up to the id `through`.
local function advance_stage(stage, through)
  call('HSET', 'gpuq:stage:' .. stage, 'through', through)
  call('SREM', 'gpuq:stages_behind', stage)
  for _, sweep in ipairs(with_relatives(call('HGET', 'gpuq:stage:' .. stage, 'follows'), 'reruns')) do
    for first in submissions_of(sweep) do
      if tonumber(first) > through then call('SADD', 'gpuq:stages_behind', stage) end
    end
  end
end

local function is_stage_at(stage, through) return tonumber(call('HGET', 'gpuq:stage:' .. stage, 'through')) == through end

local function add_stage(stage, follows, through)
  call('HSET', 'gpuq:stage:' .. stage, 'follows', follows)
  call('SADD', 'gpuq:stages:' .. follows, stage)
  advance_stage(stage, through)
end

local function add_rerun(sweep, origin)
  for _, each in ipairs(with_relatives(origin, 'origins')) do
    call('SADD', 'gpuq:origins:' .. sweep, each)
    call('SADD', 'gpuq:reruns:' .. each, sweep)
  end
end

-- For a sweep that has gained runs.
local function leave_stages_behind(sweep)
  for _, each in ipairs(with_relatives(sweep, 'origins')) do
    for _, stage in ipairs(call('SMEMBERS', 'gpuq:stages:' .. each)) do call('SADD', 'gpuq:stages_behind', stage) end
  end
end

-- For a sweep whose last run has been removed. Its own reruns and stages stay together.
local function forget_sweep(sweep)
  for _, origin in ipairs(call('SMEMBERS', 'gpuq:origins:' .. sweep)) do call('SREM', 'gpuq:reruns:' .. origin, sweep) end
  local follows = call('HGET', 'gpuq:stage:' .. sweep, 'follows')
  if follows then call('SREM', 'gpuq:stages:' .. follows, sweep) end
  call('DEL', 'gpuq:origins:' .. sweep, 'gpuq:stage:' .. sweep)
  call('SREM', 'gpuq:stages_behind', sweep)
  call('SREM', 'gpuq:stages_cancelled', sweep)
  if follows then tell_stages_if_finished(sweep) end
end

local function child_entry(parent, child) return padded_id(parent) .. ':' .. padded_id(child) end

local function forget_child(id)
  local parent = call('HGET', run_key(id), 'parent')
  if parent then call('ZREM', 'gpuq:children', child_entry(parent, id)) end
end
