-- What ended runs have used from a whole hour on, and the runs that have to be read one by one for the rest.
-- In: since, hour (the first whole one after it).
-- Out: {sums: {"KIND OWNER": amount}, early (ended runs with a part between the two), open (runs that have not ended)}.
local sums, early, open = {}, {}, {}
for _, day in ipairs(call('ZRANGEBYSCORE', 'gpuq:usage_days', math.floor(input.hour / 24), '+inf')) do
  for field, amount in pairs(hash(day_key(day)) or {}) do
    local hour, name = string.match(field, '^(%d+) (.*)$')
    if tonumber(hour) >= input.hour then sums[name] = (sums[name] or 0) + amount end
  end
end
for _, entry in ipairs(call('ZRANGEBYSCORE', 'gpuq:usage_hours', input.since, input.hour * HOUR_S)) do
  local id, hour = string.match(entry, '(%d+) (%d+)')
  if tonumber(hour) == input.hour - 1 then early[#early + 1] = id end
end
for _, id in ipairs(call('ZRANGE', state_key('running'), 0, -1)) do open[#open + 1] = id end
for _, id in ipairs(call('SMEMBERS', 'gpuq:restaged')) do
  if not call('ZSCORE', state_key('running'), id) then open[#open + 1] = id end
end
return {sums = sums, early = early, open = open}
