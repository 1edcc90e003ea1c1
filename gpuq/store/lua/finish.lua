-- Records how an attempt ended, frees its devices, and moves its run on. A second call changes nothing.
-- In: lease, outcome, verdict, lane (the verdict's shape), warnings, age_s. Out: the board.
local STRIKES, FIRST_RESULTS = 3, 5
local lease = get_lease(input.lease)
if not lease then return read_board() end
local run, outcome, verdict = run_of(lease), input.outcome, input.verdict
drop_lease(lease)
if not run then return read_board() end

-- A device's strikes are the runs that it has failed in a row.
local function strike(key)
  local device = get_json('gpuq:devices', key)
  call('SADD', 'gpuq:strikes:' .. key, run.id)
  if device and not device.paused and call('SCARD', 'gpuq:strikes:' .. key) >= STRIKES then
    device.paused = 'paused after ' .. STRIKES .. ' runs in a row died with a device error: ' .. (outcome.evidence or '')
    device.struck = true
    set_device(device)
  end
end

local function clear(key)
  local device = get_json('gpuq:devices', key)
  if call('SREM', 'gpuq:strikes:' .. key, run.id) == 1 and device and device.struck
      and call('SCARD', 'gpuq:strikes:' .. key) < STRIKES then
    device.paused, device.struck = nil, nil
    set_device(device)
  end
end

local function count_result(failed)
  local key = submission_key(run.submission)
  local sweep, limit = unpack(call('HMGET', key, 'sweep', 'max_failures'))
  if not sweep then return end
  local results, failures = call('HINCRBY', key, 'results', 1), call('HINCRBY', key, 'failures', failed and 1 or 0)
  local why
  if not limit and results == FIRST_RESULTS and failures == results then
    why = 'the first ' .. results .. ' runs of sweep ' .. sweep .. ' all failed'
  elseif limit and limit ~= '0' and failed and failures % limit == 0 then
    why = 'sweep ' .. sweep .. ' has reached ' .. failures .. (failures == 1 and ' failure' or ' failures')
  end
  if why then
    why = 'held because ' .. why .. ': see `gpuq report --sweep ' .. sweep .. '`, then `gpuq release --sweep ' .. sweep .. '`'
    call('HSET', key, 'held', why)
    add_chore('hold', run.submission, why)
  end
end

local attempt = cjson.decode(run[attempt_field(lease)])
if lease.peak_mib then outcome.peak_memory_mib = math.max(lease.peak_mib, outcome.peak_memory_mib or 0) end
attempt.outcome = outcome
if input.age_s then attempt.started_at = math.max(attempt.started_at, now - input.age_s) end
attempt.ended_at = math.min(now, attempt.started_at + (outcome.duration_s or math.huge))
set_json(run_key(run.id), attempt_field(lease), attempt)
call('HDEL', run_key(run.id), 'lease')
for _, sentence in ipairs(input.warnings) do warn(run.id, sentence) end
for _, home in ipairs(call('SMEMBERS', 'gpuq:homes')) do
  if home ~= attempt.home and (outcome.log_bytes or 0) > 0 then
    call('HSET', 'gpuq:inbox:' .. home, run.id .. '.' .. lease.attempt, lease.worker)
  end
end

if lease.stop == 'cancel' then
  move(run, 'cancelled', 'cancelled while it ran', attempt.ended_at)
elseif lease.stop == 'requeue' then
  move(run, 'staged', 'attempt ' .. lease.attempt .. ' was requeued')
else
  if not outcome.cause and outcome.peak_memory_mib then raise_estimate(lease, outcome.peak_memory_mib) end
  for _, key in ipairs(lease.devices) do
    if verdict.blames_devices then strike(key) elseif outcome.cause ~= 'device_error' then call('DEL', 'gpuq:strikes:' .. key) end
  end
  for _, key in ipairs(verdict.clears_devices) do clear(key) end
  if verdict.spends_retry then call('HINCRBY', run_key(run.id), 'retried', 1) end
  if verdict.shape then
    run.lane = input.lane
    call('HSET', run_key(run.id), 'lane', run.lane)
  end
  move(run, verdict.state, verdict.reason, attempt.ended_at)
  if has_ended(run.state) and not verdict.blames_devices and outcome.cause ~= 'lost' then
    count_result(run.state == 'failed')
  end
end
if #attempt.gpus > 0 then
  call('LPUSH', 'gpuq:timeline', cjson.encode({
    run = run.id, devices = attempt.devices, started_at = attempt.started_at, ended_at = attempt.ended_at,
    state = lease.stop and 'cancelled' or outcome.cause and 'failed' or 'completed',
  }))
  call('LTRIM', 'gpuq:timeline', 0, 4999)
end
do_chores()
return read_board()
