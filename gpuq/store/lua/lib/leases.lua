-- Leases, and the attempts that they stand for.

local CANCELLED = '{"code":"cancelled"}'
local STATE_ASKED_FOR = {cancel = 'cancelled', hold = 'held', release = 'staged'}

local function get_lease(id) return get_json('gpuq:leases', id) end
local function attempt_field(lease) return 'attempt:' .. lease.attempt end
local function leases_on(key) return call('SMEMBERS', 'gpuq:leased:' .. key) end

local function is_in_office(term) return cjson.decode(call('GET', 'gpuq:scheduler') or '{}').term == term end

-- The GPUs of a lease and the one whose worker supervises it, each once.
local function concerned(lease) return #lease.gpu_keys > 0 and lease.gpu_keys or {lease.worker} end

-- The GPUs that its attempt ran on, even if it has vacated them.
local function granted_keys(lease) return lease.vacated_gpu_keys or lease.gpu_keys end

-- The only code that changes a lease's phase. The caller stores the lease.
local function enter_phase(lease, phase)
  if not NEXT_PHASES[lease.phase][phase] then
    error({err = 'ILLEGAL the attempt of run ' .. lease.run .. ' is ' .. lease.phase .. ', and can not become ' .. phase})
  end
  lease.phase = phase
end

-- Notes why a claimed attempt is to end. One that is frozen or returning its files stays so.
local function mark_stop(lease, why)
  lease.stop = why
  if lease.phase == 'claimed' then enter_phase(lease, 'stopping') end
end

local function set_lease(lease)
  lease.revision = lease.revision + 1
  set_json('gpuq:leases', lease.id, lease)
  note_board('leases', lease.id)
  for _, key in ipairs(concerned(lease)) do tell_worker(key, 'changed') end
end

-- The lease's run, unless the attempt was given up and the run has gone on without it.
local function run_of(lease)
  local run = get_run(lease.run)
  return run and run.lease == lease.id and run or nil
end

-- Applies `change` to the stored attempt of a lease, unless its run has gone on without it.
local function change_attempt(lease, change)
  if not run_of(lease) then return end
  local attempt = get_json(run_key(lease.run), attempt_field(lease))
  change(attempt)
  set_json(run_key(lease.run), attempt_field(lease), attempt)
  note_run(lease.run)
end

local function add_lease(lease)
  for _, key in ipairs(lease.gpu_keys) do
    for _, id in ipairs(leases_on(key)) do
      local other = get_lease(id)
      if #other.gpu_keys > 0 then
        lease.shared = true
        if not other.shared then
          other.shared = true
          set_lease(other)
        end
      end
    end
  end
  for _, key in ipairs(concerned(lease)) do call('SADD', 'gpuq:leased:' .. key, lease.id) end
  set_lease(lease)
end

local function drop_lease(lease)
  call('HDEL', 'gpuq:leases', lease.id)
  note_board('leases', lease.id)
  for _, key in ipairs(concerned(lease)) do
    call('SREM', 'gpuq:leased:' .. key, lease.id)
    tell_worker(key, 'changed')
  end
end

-- Ids follow the clock, so that none is used again even by a store that has gone back in time.
local function next_lease_id()
  local id = math.max(tonumber(call('GET', 'gpuq:last_lease') or 0) + 1, math.floor(now * 1000))
  call('SET', 'gpuq:last_lease', id)
  return id
end

local function begin_attempt(run, lease, indices)
  local claim = lease.claim or {}
  move(run, 'running')
  call('HSET', run_key(run.id), 'lease', lease.id, 'attempts', lease.attempt, attempt_field(lease), cjson.encode({
    host = lease.host, worker = lease.worker, gpu_keys = lease.gpu_keys, gpus = indices, started_at = lease.started_at,
    home = claim.home, cwd = claim.cwd, gpu_share = lease.gpu_share,
  }))
end

-- Dates an attempt that is over. Its host's durations count before the stored start, since the clock may have stepped.
-- `age_s` is how long ago its command started, and `duration_s` how long it ran: each if it is known.
local function set_times(attempt, age_s, duration_s)
  local started_at = age_s and now - age_s or math.min(attempt.started_at, now - (duration_s or 0))
  attempt.ended_at = duration_s and started_at + duration_s or math.max(started_at, attempt.ended_at or now)
  move_start(attempt, started_at)
end

-- Returns the attempt as it is now stored.
local function end_attempt(run, lease, outcome, age_s)
  local attempt = get_json(run_key(run.id), attempt_field(lease))
  attempt.outcome, attempt.stop = outcome, lease.stop
  set_times(attempt, age_s, outcome.duration_s)
  set_json(run_key(run.id), attempt_field(lease), attempt)
  call('HDEL', run_key(run.id), 'lease')
  local gpu_s = #granted_keys(lease) * (lease.gpu_share or 1) * active_s(attempt)
  add_use(member_of(run.submission), gpu_s, outcome.log_bytes or 0)
  return attempt
end

-- Undoes a lease whose command has not started, as if the attempt had never been.
local function revoke(lease)
  local run = run_of(lease)
  drop_lease(lease)
  if not run then return end
  call('HDEL', run_key(run.id), 'lease', attempt_field(lease))
  call('HINCRBY', run_key(run.id), 'attempts', -1)
  if lease.stop == 'cancel' then move(run, 'cancelled', CANCELLED) else move(run, 'staged') end
end

local function stop(run, why)
  local lease = get_lease(run.lease)
  mark_stop(lease, lease.stop == 'cancel' and 'cancel' or why)
  if lease.phase == 'leased' then return revoke(lease) end
  set_lease(lease)
  note_run(run.id)
  tell_worker(lease.worker, 'wake')
end

-- Whether it is too late for a change to a running run: it is being cancelled or stopped early, or the change is to its
-- time limit and its command has been told to stop for that.
local function is_too_late_to_set(run, changes)
  local lease = get_lease(run.lease)
  if lease.stop == 'cancel' or lease.stop == 'early' then return true end
  local time_s = lease.shape.span_s and lease.shape.span_s - (lease.shape.grace_s or 0) or math.huge
  return changes.time_s ~= nil and lease.phase ~= 'leased' and active_s(lease) >= time_s
end

local function raise_estimate(group, mib)
  if group and mib > tonumber(call('HGET', 'gpuq:estimates', group) or 0) then
    call('HSET', 'gpuq:estimates', group, mib)
    note_board('estimates', group)
  end
end

-- The lease with its run and its GPUs, as Python's Assignment reads them.
local function read_assignment(lease)
  local result = read_runs({run_of(lease) and lease.run or nil})
  result.lease, result.gpus = cjson.encode(lease), {}
  for i, key in ipairs(granted_keys(lease)) do result.gpus[i] = call('HGET', 'gpuq:gpus', key) end
  return result
end

-- In: intervention {action, by}, if the request is an admin's. What they do to their own runs is not recorded.
local function record_intervention(run, state_before)
  local done = input.intervention
  if not done or done.by == member_of(run.submission) or call('EXISTS', run_key(run.id)) == 0 then return end
  if state_before == STATE_ASKED_FOR[done.action] then return end
  local known = get_json(run_key(run.id), 'interventions') or {}
  known[#known + 1] = {action = done.action, by = done.by, at = now}
  if #known > KEPT_INTERVENTIONS then table.remove(known, 1) end
  set_json(run_key(run.id), 'interventions', known)
  note_run(run.id)
end

-- Applies a user's action to each of input.ids, and returns those that are now as asked.
-- The set input.done names the runs that this request has changed, so that asking again changes none twice.
local function each_run(action)
  local done = {}
  for _, id in ipairs(input.ids) do
    if input.done and call('SISMEMBER', input.done, id) == 1 then
      done[#done + 1] = id
    else
      local run = get_run(id)
      local state_before = run and run.state
      if run and action(run) then
        done[#done + 1] = id
        record_intervention(run, state_before)
      end
    end
  end
  if input.done and #done > 0 then
    call('SADD', input.done, unpack(done))
    call('EXPIRE', input.done, input.remember_s)
  end
  do_chores()
  return done
end
