-- Stands before every script. ARGV[1] is the caller's "format:store id", ARGV[2] its input as JSON.
-- A Lua error keeps the writes made before it, so every script checks first and writes after.
local call = redis.call
if (call('GET', 'gpuq:format') or '') .. ':' .. (call('GET', 'gpuq:id') or '') ~= ARGV[1] then
  return redis.error_reply('WRONGSTORE the store has changed')
end
local input = cjson.decode(ARGV[2])
local clock = call('TIME')
local now = clock[1] + math.floor(clock[2] / 1000) / 1000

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

local function channel(topic) return 'gpuq:' .. ARGV[1] .. ':' .. topic end

local changed_runs, changed_board = {}, nil
-- A script that can let no further run start clears this, and so leaves the scheduler asleep.
local wakes_scheduler = true

local function note_run(id)
  if #changed_runs < NAMED_RUNS then changed_runs[#changed_runs + 1] = id end
end

-- `kind` is buckets, or the name of one of the board's hashes: gpus, hosts, leases, estimates, packings, people, policy.
local function note_board(kind, name)
  changed_board = changed_board or {}
  changed_board[kind] = changed_board[kind] or {}
  changed_board[kind][tostring(name)] = true
end

-- Ends every script: adds what it changed of the board to the feed, and tells those who listen.
local function reply(result)
  if changed_board then
    call('XADD', 'gpuq:changes', 'MAXLEN', '~', KEPT_CHANGES, '*', 'names', cjson.encode(changed_board))
  end
  if changed_board or #changed_runs > 0 then
    call('PUBLISH', channel('events'), cjson.encode({runs = changed_runs}))
    if wakes_scheduler then call('PUBLISH', channel('placement'), '') end
  end
  if result == nil then return 'null' end
  return cjson.encode(result)
end
