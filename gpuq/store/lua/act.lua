-- Applies a user's action to each run whose state allows it.
-- In: action, ids, priority. Out: the ids that are now as asked.
local function is_waiting(run) return run.state == 'staged' or run.state == 'held' end

local function stop(run, why)
  local lease = get_lease(run.lease)
  if lease.stop ~= 'cancel' then lease.stop = why end
  if not lease.claim then return revoke(lease) end
  set_lease(lease)
  note_change(run.id)
  call('PUBLISH', worker_channel(lease.worker), 'wake')
end

local actions = {}

function actions.cancel(run)
  if is_waiting(run) then move(run, 'cancelled', 'cancelled before it started') end
  if run.state == 'running' then stop(run, 'cancel') end
  return run.state == 'cancelled' or run.state == 'running'
end

function actions.requeue(run)
  if run.state == 'running' then stop(run, 'requeue') end
  return run.state == 'running'
end

function actions.hold(run)
  if run.state == 'staged' then move(run, 'held', 'held: `gpuq release ' .. run.id .. '` lets it start') end
  return run.state == 'held'
end

function actions.release(run)
  if run.state == 'held' then move(run, 'staged') end
  return run.state == 'staged'
end

function actions.set(run)
  if not is_waiting(run) then return false end
  run.priority = input.priority
  call('HSET', run_key(run.id), 'priority', run.priority)
  if run.state == 'staged' then enter_lane(run) end
  note_change(run.id)
  move_epoch()
  return true
end

-- The lease stays on its devices: should the host come back, its worker ends the command and only then frees them.
function actions.abandon(run)
  local lease = run.state == 'running' and get_lease(run.lease)
  if not lease or is_online(lease.worker) then return false end
  local attempt = cjson.decode(run[attempt_field(lease)])
  attempt.ended_at = now
  attempt.outcome = {cause = 'lost', reason = 'given up while ' .. lease.host .. ' was unreachable'}
  set_json(run_key(run.id), attempt_field(lease), attempt)
  call('HDEL', run_key(run.id), 'lease')
  move(run, lease.stop == 'cancel' and 'cancelled' or lease.stop == 'requeue' and 'staged' or 'failed', attempt.outcome.reason)
  lease.stop, lease.shape.group = 'abandon', nil
  if lease.claim then set_lease(lease) else revoke(lease) end
  return true
end

function actions.remove(run)
  if run.state == 'running' then return false end
  if is_waiting(run) then move(run, 'cancelled') end
  call('ZREM', state_key(run.state), run.id)
  call('DEL', run_key(run.id))
  note_change(run.id)
  local key = submission_key(run.submission)
  if call('HINCRBY', key, 'kept', -1) == 0 then
    local blobs, sweep = unpack(call('HMGET', key, 'blobs', 'sweep'))
    for digest in string.gmatch(blobs, '%S+') do
      if call('HINCRBY', 'gpuq:blob_users', digest, -1) == 0 then
        call('HDEL', 'gpuq:blob_users', digest)
        call('DEL', 'gpuq:blob:' .. digest)
      end
    end
    if sweep then call('HDEL', 'gpuq:sweeps', sweep) end
    call('ZREM', 'gpuq:notices', run.submission)
    call('DEL', key, 'gpuq:parents:' .. run.submission)
  end
  return true
end

local done = {}
for _, id in ipairs(input.ids) do
  local run = get_run(id)
  if run and actions[input.action](run) then done[#done + 1] = id end
end
do_chores()
return done
