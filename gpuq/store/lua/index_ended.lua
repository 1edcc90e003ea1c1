-- Adds a chunk of the runs that the indexes of ended runs lack: a version of gpuq that kept none has ended them.
-- Out: whether any may be left.
local ENDED = {'completed', 'failed', 'cancelled'}

local function count_missing(first, last)
  local count = -call('BITCOUNT', 'gpuq:indexed', first, last, 'BIT')
  for _, state in ipairs(ENDED) do count = count + call('ZCOUNT', state_key(state), first, last) end
  return count
end

-- For when such a version has removed runs, whose part of the sums is then not known.
local function clear_indexes()
  for _, day in ipairs(call('ZRANGE', 'gpuq:usage_days', 0, -1)) do call('UNLINK', day_key(day)) end
  for _, name in ipairs(call('HKEYS', 'gpuq:people')) do call('UNLINK', state_key('ended', name)) end
  call('UNLINK', 'gpuq:indexed', state_key('ended'), 'gpuq:usage_days', 'gpuq:usage_hours')
end

-- Looks once at each run that waited when this version first came, for earlier attempts. Returns whether any is left.
local function find_restaged()
  local first = call('GET', 'gpuq:restaged_from') or 1
  if first == 'none' then return false end
  local last = first + 10 * CHUNK - 1
  for _, state in ipairs({'staged', 'held', 'running'}) do
    for _, id in ipairs(call('ZRANGEBYSCORE', state_key(state), first, last)) do
      if call('HEXISTS', run_key(id), 'attempt:1') == 1 then call('SADD', 'gpuq:restaged', id) end
    end
  end
  call('SET', 'gpuq:restaged_from', last < tonumber(call('GET', 'gpuq:last_run') or 0) and last + 1 or 'none')
  return true
end

if find_restaged() then return true end
local first, last = 1, tonumber(call('GET', 'gpuq:last_run') or 1)
if count_missing(first, last) == 0 then return false end
while last - first >= CHUNK do
  local middle = math.floor((first + last) / 2)
  if count_missing(first, middle) ~= 0 then last = middle else first = middle + 1 end
end
for _, state in ipairs(ENDED) do
  for _, id in ipairs(call('ZRANGEBYSCORE', state_key(state), first, last)) do index_ended_run(get_run(id)) end
end
if count_missing(first, last) ~= 0 then clear_indexes() end
return true
