-- Puts back a lease that its host has started and that the store lacks, having gone back in time.
-- In: lease, indices, submitted_at (of its run), is_active, unstarted (a claimed lease that may give way).
-- Out: whether it was put back.
local FORGOTTEN = {cause = 'lost', loss = 'record_damaged', evidence = 'the store'}
local lease, known = input.lease, get_lease(input.lease.id)
if known then
  if known.phase ~= 'leased' then return false end
  enter_phase(known, 'claimed')
  known.claim = lease.claim
  set_lease(known)
  return true
end
lease.phase = 'claimed'
local run = get_run(lease.run)
if run and tonumber(call('HGET', submission_key(run.submission), 'submitted_at')) ~= input.submitted_at then
  run = nil -- its id has been given to another
end

local function may_give_way(other) return other.phase == 'leased' or other.id == input.unstarted end

local other = run and run.lease and get_lease(run.lease)
if other and other.id < lease.id then -- an earlier attempt, whose end the store has lost too
  drop_lease(other)
  end_attempt(run, other, FORGOTTEN)
  move(run, 'staged')
elseif other and other.attempt <= lease.attempt then
  if may_give_way(other) then
    revoke(other)
  elseif other.claim.home == lease.claim.home then
    return false -- its worker has seen this lease's record, and is about to put it back
  end
end
run = run and get_run(run.id)
local attempts = run and tonumber(call('HGET', run_key(run.id), 'attempts') or 0)
local is_forgotten = run and is_waiting(run) and attempts < lease.attempt
if not is_forgotten and not input.is_active then return false end

-- Its run has gone on without it, as after `abandon` and `forget`, so its command is to be ended.
if not is_forgotten and (run or call('GETBIT', 'gpuq:removed', lease.run) == 1) then mark_stop(lease, 'abandon') end

-- A plan that was made without this lease is void, and no new run may take this one's id or its log.
call('SET', 'gpuq:last_lease', math.max(next_lease_id(), lease.id))
if tonumber(call('GET', 'gpuq:last_run') or 0) < lease.run then call('SET', 'gpuq:last_run', lease.run) end
if is_forgotten then
  if run.state == 'held' then move(run, 'staged') end
  for number = attempts + 1, lease.attempt - 1 do
    set_json(run_key(run.id), 'attempt:' .. number, {
      host = lease.host, worker = lease.worker, started_at = lease.started_at, ended_at = lease.started_at,
      outcome = FORGOTTEN,
    })
  end
  begin_attempt(run, lease, input.indices)
end
for _, key in ipairs(input.is_active and lease.gpu_keys or {}) do
  for _, id in ipairs(leases_on(key)) do
    if may_give_way(get_lease(id)) then revoke(get_lease(id)) end
  end
end
add_lease(lease)
return true
