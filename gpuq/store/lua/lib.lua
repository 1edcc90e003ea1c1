-- Stands before every script. ARGV[1] is the caller's "format:store id", ARGV[2] its input as JSON.
-- A Lua error keeps the writes made before it, so every script checks first and writes after.
local call = redis.call
if (call('GET', 'gpuq:format') or '') .. ':' .. (call('GET', 'gpuq:id') or '') ~= ARGV[1] then
  return redis.error_reply('WRONGSTORE the store has changed')
end
local input = cjson.decode(ARGV[2])
local clock = call('TIME')
local now = clock[1] + math.floor(clock[2] / 1000) / 1000

local CHUNK = 500 -- runs that one call may touch, so that a large sweep never holds up dispatch
local changed_runs, changed_gpus = {}, false

local function run_key(id) return 'gpuq:run:' .. id end
local function submission_key(id) return 'gpuq:submission:' .. id end
local function state_key(state) return 'gpuq:state:' .. state end
local function worker_channel(device) return 'gpuq:' .. ARGV[1] .. ':worker:' .. device end
local function has_ended(state) return state == 'completed' or state == 'failed' or state == 'cancelled' end

local function hash(key)
  local flat, fields = call('HGETALL', key), {}
  for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
  return #flat > 0 and fields or nil
end

local function get_json(key, field)
  local text = call('HGET', key, field)
  return text and cjson.decode(text) or nil
end

local function set_json(key, field, value) call('HSET', key, field, cjson.encode(value)) end

local function get_run(id)
  local run = hash(run_key(id))
  if run then run.id = tonumber(id) end
  return run
end

local function note_change(id)
  if #changed_runs < 100 then changed_runs[#changed_runs + 1] = id end
end

-- A placement is granted only if the epoch has not moved since its board was read. Whatever could
-- make a placement wrong moves it; freeing a card can't, and so does not.
local function move_epoch()
  changed_gpus = true
  return call('INCR', 'gpuq:epoch')
end

local function set_device(device)
  set_json('gpuq:devices', device.key, device)
  move_epoch()
end

-- A worker is there as long as it listens on its channel. That costs no write, unlike a heartbeat.
local function listeners(device) return call('PUBSUB', 'NUMSUB', worker_channel(device))[2] end

local function is_online(key)
  local device = get_json('gpuq:devices', key)
  return device ~= nil and not device.silent and listeners(key) > 0
end

local function warn(id, sentence)
  if call('EXISTS', run_key(id)) == 0 then return end
  local warnings = get_json(run_key(id), 'warnings') or {}
  for _, known in ipairs(warnings) do
    if known == sentence then return end
  end
  if #warnings >= 20 then return end
  warnings[#warnings + 1] = sentence
  set_json(run_key(id), 'warnings', warnings)
  note_change(tonumber(id))
end

local function reply(result)
  if #changed_runs > 0 or changed_gpus then
    call('PUBLISH', 'gpuq:' .. ARGV[1] .. ':events', cjson.encode({runs = changed_runs, gpus = changed_gpus}))
  end
  if result == nil then return 'null' end
  return cjson.encode(result)
end
