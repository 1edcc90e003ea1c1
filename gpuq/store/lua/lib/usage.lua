-- The indexes of runs that have ended, by which `usage` and `prune` read only the runs that they need.
--   gpuq:indexed            a bit for each run that is in them
--   gpuq:state:ended        the runs by the time of their end; on a shared queue also for each owner
--   gpuq:usage:DAY          sums under "HOUR KIND OWNER", where KIND is gpu_s, idle_s or runs
--   gpuq:usage_days         the days that have such sums
--   gpuq:usage_hours        "RUN HOUR" for each hour of a run's attempts, by the last moment of it in that hour
--   gpuq:restaged           runs that may have had an attempt, and have not ended
-- What removed runs have used is in gpuq:usage, with the fields of a day.
local HOUR_S = 3600

-- What a run has used, as {HOUR: {gpu_s, idle_s, runs, last_at}}. It counts as a run in the hour of its last attempt's end.
local function usage_by_hour(run)
  local hours, last = {}, nil
  for _, interval in ipairs(intervals_of(run)) do
    local gpus, from, to, idle = interval.gpus, interval.from, interval.to, interval.idle
    for hour = math.floor(math.min(from, to) / HOUR_S), math.floor(to / HOUR_S) do
      local stop = math.min(to, HOUR_S * (hour + 1))
      local seconds = math.max(0, stop - math.max(from, HOUR_S * hour))
      last = hours[hour] or {gpu_s = 0, idle_s = 0, runs = 0, last_at = 0}
      last.gpu_s, last.idle_s = last.gpu_s + gpus * seconds, last.idle_s + idle * seconds
      last.last_at = math.max(last.last_at, stop)
      hours[hour] = last
    end
  end
  if last then last.runs = 1 end
  return hours
end

local function day_key(day) return 'gpuq:usage:' .. day end

-- Adds one hour of a run to the sums in `key`, or with a `sign` of -1 takes it off.
local function add_usage(key, run, hour, used, sign)
  for _, kind in ipairs({'gpu_s', 'idle_s', 'runs'}) do
    if used[kind] > 0 then call('HINCRBYFLOAT', key, hour .. ' ' .. kind .. ' ' .. owner_of(run), sign * used[kind]) end
  end
end

function index_ended_run(run)
  if call('SETBIT', 'gpuq:indexed', run.id, 1) == 1 then return end
  index('ZADD', 'ended', run.submission, call('HGET', run_key(run.id), 'ended_at') or 0, run.id)
  call('SREM', 'gpuq:restaged', run.id)
  for hour, used in pairs(usage_by_hour(run)) do
    local day = math.floor(hour / 24)
    add_usage(day_key(day), run, hour, used, 1)
    call('ZADD', 'gpuq:usage_days', day, day)
    call('ZADD', 'gpuq:usage_hours', used.last_at, run.id .. ' ' .. hour)
  end
end

-- Returns whether the run was in the indexes.
local function unindex_ended_run(run)
  if call('GETBIT', 'gpuq:indexed', run.id) == 0 then return false end
  call('SETBIT', 'gpuq:indexed', run.id, 0)
  index('ZREM', 'ended', run.submission, run.id)
  for hour, used in pairs(usage_by_hour(run)) do
    add_usage(day_key(math.floor(hour / 24)), run, hour, used, -1)
    call('ZREM', 'gpuq:usage_hours', run.id .. ' ' .. hour)
  end
  return true
end
