-- Leases, their RQ jobs, and the board that placement reads.

local function get_lease(id) return get_json('gpuq:leases', id) end
local function set_lease(lease) set_json('gpuq:leases', lease.id, lease) end
local function attempt_field(lease) return 'attempt:' .. lease.attempt end

-- The lease's run, unless the attempt was given up and the run has gone on without it.
local function run_of(lease)
  local run = get_run(lease.run)
  return run and tonumber(run.lease) == lease.id and run or nil
end

local function drop_lease(lease)
  call('HDEL', 'gpuq:leases', lease.id)
  for _, device in ipairs({lease.worker, unpack(lease.devices)}) do call('SREM', 'gpuq:leased:' .. device, lease.id) end
  changed_gpus = true
end

local function job_of(lease) return 'run-' .. lease.run .. '-lease-' .. lease.id, 'gpuq-' .. lease.worker end

local function withdraw_job(lease)
  local job, queue = job_of(lease)
  call('LREM', 'rq:queue:' .. queue, 0, job)
  call('LREM', 'rq:queue:' .. queue .. ':intermediate', 0, job)
  call('DEL', 'rq:job:' .. job)
end

-- Writes the job as rq.Queue.enqueue would with the JSON serializer, but in the same step as the lease.
local function deliver(lease, stamp)
  local job, queue = job_of(lease)
  call('HSET', 'rq:job:' .. job, 'data', '["gpuq_workers.supervise",null,[' .. lease.id .. '],{}]',
    'origin', queue, 'status', 'queued', 'description', 'run ' .. lease.run .. ', attempt ' .. lease.attempt,
    'created_at', stamp, 'enqueued_at', stamp, 'timeout', -1, 'result_ttl', 120, 'failure_ttl', 3600)
  call('SADD', 'rq:queues', 'rq:queue:' .. queue)
  call('RPUSH', 'rq:queue:' .. queue, job)
end

-- Undoes a lease whose command has not started, as if the attempt had never been.
local function revoke(lease)
  local run = run_of(lease)
  drop_lease(lease)
  withdraw_job(lease)
  if not run then return end
  call('HDEL', run_key(run.id), 'lease', attempt_field(lease))
  call('HINCRBY', run_key(run.id), 'attempts', -1)
  if lease.stop == 'cancel' then move(run, 'cancelled', 'cancelled before it started') else move(run, 'staged') end
end

local function raise_estimate(lease, mib)
  local group = lease.shape.group
  if lease.shape.auto and group and mib > tonumber(call('HGET', 'gpuq:estimates', group) or 0) then
    call('HSET', 'gpuq:estimates', group, mib)
    move_epoch()
  end
end

local function read_board()
  local devices, flat = {}, call('HGETALL', 'gpuq:devices')
  for i = 1, #flat, 2 do devices[#devices + 1] = {flat[i + 1], listeners(flat[i])} end
  local lanes, names = {}, call('SMEMBERS', 'gpuq:lanes')
  local depth = input.depth or math.max(1, math.floor(math.max(8, #devices) / math.max(1, #names)))
  for i, name in ipairs(names) do
    local key = 'gpuq:lane:' .. name
    lanes[i] = {name, call('ZCARD', key), call('ZRANGE', key, 0, depth - 1, 'WITHSCORES')}
  end
  return {
    now = now, devices = devices, lanes = lanes, leases = call('HVALS', 'gpuq:leases'),
    estimates = hash('gpuq:estimates') or {}, epoch = tonumber(call('GET', 'gpuq:epoch') or 0),
    chores = call('LLEN', 'gpuq:chores'), staged = call('ZCARD', state_key('staged')),
  }
end
