-- Deletes runs that are not running, and each submission with its last run. In and out: as each_run.
local function leave_sweep(sweep, id)
  local others = {}
  for other in submissions_of(sweep) do
    if other ~= id then others[#others + 1] = other end
  end
  if #others > 0 then return call('HSET', 'gpuq:sweeps', sweep, table.concat(others, ' ')) end
  call('HDEL', 'gpuq:sweeps', sweep)
  call('HDEL', 'gpuq:paces', sweep)
  forget_sweep(sweep)
  call('UNLINK', 'gpuq:rungs:' .. sweep, 'gpuq:packing:' .. sweep)
end

local function remove_submission(id)
  local blobs, sweep = unpack(call('HMGET', submission_key(id), 'blobs', 'sweep'))
  for digest in string.gmatch(blobs, '%S+') do release_blob(digest) end
  charge(id, -math.huge)
  if sweep then leave_sweep(sweep, id) end
  call('UNLINK', submission_key(id), 'gpuq:parents:' .. id)
end

-- A later run that has the same directory takes over the note that gpuq has made it.
local function leave_directory(run)
  local directory, made = unpack(call('HMGET', run_key(run.id), 'directory', 'made_directory'))
  local holder = directory and tonumber(call('HGET', 'gpuq:directories', directory))
  if holder == run.id then
    call('HDEL', 'gpuq:directories', directory)
  elseif holder and made and call('EXISTS', run_key(holder)) == 1 then
    call('HSETNX', run_key(holder), 'made_directory', made)
  end
end

-- What it has used goes on counting.
local function keep_usage(run)
  unindex_ended_run(run)
  for hour, used in pairs(usage_by_hour(run)) do add_usage('gpuq:usage', run, hour, used, 1) end
end

return each_run(function(run)
  if run.state == 'running' then return false end
  if is_waiting(run) then move(run, 'cancelled', CANCELLED) end
  -- For the hosts that are away, and have its logs.
  if call('HEXISTS', run_key(run.id), 'attempt:1') == 1 then call('SETBIT', 'gpuq:removed', run.id, 1) end
  keep_usage(run)
  local submission = submission_key(run.submission)
  if call('HEXISTS', run_key(run.id), 'is_pruned') == 1 then
    call('HINCRBY', submission, 'pruned', -1)
  else
    release_logs(run)
  end
  index('ZREM', run.state, run.submission, run.id)
  index('ZREM', 'stopped_early', run.submission, run.id)
  leave_directory(run)
  set_own_blobs(run, '')
  charge(run.submission, -own_bytes(run) - metrics_bytes(run.id))
  forget_child(run.id)
  call('DEL', run_key(run.id), 'gpuq:curves:' .. run.id)
  note_run(run.id)
  if call('HINCRBY', submission, 'kept', -1) == 0 then remove_submission(run.submission) else prune_snapshot(run) end
  return true
end)
