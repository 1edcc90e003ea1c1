-- GPUs and their workers.

local function get_gpu(key) return get_json('gpuq:gpus', key) end

local function tell_worker(key, message) call('PUBLISH', channel('worker:' .. key), message) end

-- A worker is there as long as it listens on its channel. That costs no write, unlike a heartbeat.
local function listeners(key) return call('PUBSUB', 'NUMSUB', channel('worker:' .. key))[2] end

local KEPT_GPU_EVENTS = 200

local function is_failed(gpu)
  local condition = gpu.condition or {}
  return gpu.silent == true or type(condition.error) == 'string' or type(condition.host_error) == 'string'
end

local function is_paused(gpu) return type((gpu.health or {}).pause) == 'table' end

-- For the timeline. `kind` is one of GpuEvent's.
local function add_gpu_event(key, kind)
  local events = get_json('gpuq:gpu_events', key) or {}
  events[#events + 1] = {kind = kind, at = now}
  if #events > KEPT_GPU_EVENTS then table.remove(events, 1) end
  set_json('gpuq:gpu_events', key, events)
end

local function set_gpu(gpu, has_joined)
  if has_joined then add_gpu_event(gpu.key, 'joined') end
  local before = get_gpu(gpu.key) or {}
  local was_failed = not has_joined and is_failed(before)
  -- A worker marks the GPU silent before it listens, which says nothing of when the last one left.
  if is_failed(gpu) ~= was_failed and listeners(gpu.key) > 0 then
    add_gpu_event(gpu.key, was_failed and 'recovered' or 'failed')
  end
  if is_paused(gpu) ~= is_paused(before) then add_gpu_event(gpu.key, is_paused(gpu) and 'paused' or 'resumed') end
  gpu.revision = gpu.revision + 1
  set_json('gpuq:gpus', gpu.key, gpu)
  note_board('gpus', gpu.key)
  tell_worker(gpu.key, 'changed')
end

local function drop_gpu(key)
  call('HDEL', 'gpuq:gpus', key)
  call('HDEL', 'gpuq:gpu_events', key)
  note_board('gpus', key)
end

local function is_online(gpu) return gpu ~= nil and not gpu.silent and listeners(gpu.key) > 0 end

-- Whether each of these GPUs is as it was when a decision was made. In: {key: revision}.
local function are_unchanged(revisions)
  for key, revision in pairs(revisions) do
    local gpu = get_gpu(key)
    if not gpu or gpu.revision ~= revision then return false end
  end
  return true
end
