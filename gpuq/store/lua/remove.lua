-- Deletes runs that are not running, and each submission with its last run. In and out: as each_run.
local function leave_sweep(sweep, id)
  local others = {}
  for other in submissions_of(sweep) do
    if other ~= id then others[#others + 1] = other end
  end
  if #others > 0 then return call('HSET', 'gpuq:sweeps', sweep, table.concat(others, ' ')) end
  call('HDEL', 'gpuq:sweeps', sweep)
  call('HDEL', 'gpuq:paces', sweep)
  call('UNLINK', 'gpuq:rungs:' .. sweep)
end

local function remove_submission(id)
  local blobs, sweep = unpack(call('HMGET', submission_key(id), 'blobs', 'sweep'))
  for digest in string.gmatch(blobs, '%S+') do release_blob(digest) end
  if sweep then leave_sweep(sweep, id) end
  call('ZREM', 'gpuq:webhooks', id)
  call('UNLINK', submission_key(id), 'gpuq:parents:' .. id)
end

-- What removed runs have used stays in gpuq:usage, under "HOUR KIND OWNER", where KIND is gpu_s, idle_s or runs.
local usage = {}

local function add_usage(hour, kind, run, amount)
  local field = hour .. ' ' .. kind .. ' ' .. owner_of(run)
  usage[field] = (usage[field] or 0) + amount
end

local function keep_usage(run)
  local last_hour
  for gpus, from, to, idle in attempts_of(run) do
    last_hour = math.floor(to / 3600)
    for hour = math.floor(from / 3600), last_hour do
      local seconds = math.min(to, 3600 * hour + 3600) - math.max(from, 3600 * hour)
      add_usage(hour, 'gpu_s', run, gpus * seconds)
      if idle > 0 then add_usage(hour, 'idle_s', run, idle * seconds) end
    end
  end
  if last_hour then add_usage(last_hour, 'runs', run, 1) end
end

local removed = each_run(function(run)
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
  local directory = call('HGET', run_key(run.id), 'directory')
  if directory and tonumber(call('HGET', 'gpuq:directories', directory)) == run.id then
    call('HDEL', 'gpuq:directories', directory)
  end
  call('DEL', run_key(run.id), 'gpuq:curves:' .. run.id)
  note_run(run.id)
  if call('HINCRBY', submission, 'kept', -1) == 0 then remove_submission(run.submission) else prune_snapshot(run) end
  return true
end)
for field, amount in pairs(usage) do call('HINCRBYFLOAT', 'gpuq:usage', field, amount) end
return removed
