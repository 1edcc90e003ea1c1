-- What has changed of the board since an entry of the feed.
-- In: cursor (the id of that entry, or "0" for an empty feed), check_workers.
-- Out: null if the feed no longer has the entry. Or else {changes, cursor, is_whole, now, last_lease, chores, staged,
--      deferred}, and with check_workers, absent (the GPUs whose worker does not listen).
local ENTRIES, NAMES = 200, 500
local entries = call('XRANGE', 'gpuq:changes', input.cursor, '+', 'COUNT', ENTRIES)
local is_whole = #entries < ENTRIES
if input.cursor == '0' then
  if call('XLEN', 'gpuq:changes') >= KEPT_CHANGES then return nil end
elseif not entries[1] or table.remove(entries, 1)[1] ~= input.cursor then
  return nil
end

local cursor, names, count = input.cursor, {}, 0
for _, entry in ipairs(entries) do
  if count >= NAMES then
    is_whole = false
    break
  end
  cursor = entry[1]
  for kind, of_kind in pairs(cjson.decode(entry[2][2])) do
    names[kind] = names[kind] or {}
    for name in pairs(of_kind) do
      if not names[kind][name] then names[kind][name], count = true, count + 1 end
    end
  end
end

local absent
if input.check_workers then
  absent = {}
  local keys = call('HKEYS', 'gpuq:gpus')
  for first = 1, #keys, CHUNK do
    local channels = {}
    for i = first, math.min(#keys, first + CHUNK - 1) do channels[#channels + 1] = channel('worker:' .. keys[i]) end
    local counts = call('PUBSUB', 'NUMSUB', unpack(channels))
    for i = 1, #channels do
      if counts[2 * i] == 0 then absent[#absent + 1] = keys[first + i - 1] end
    end
  end
end
return {
  changes = read_board(names), cursor = cursor, is_whole = is_whole, absent = absent, now = now,
  last_lease = tonumber(call('GET', 'gpuq:last_lease') or 0), chores = chores_left(),
  staged = call('ZCARD', state_key('staged')), deferred = call('ZCARD', 'gpuq:deferred'),
}
