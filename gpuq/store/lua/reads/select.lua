-- In: ranges [[first, last]], states, owner (optional), and limit with newest_first for ids, or no limit for counts.
-- Out: {state: count}, or up to `limit` ids of each state.
local found = {}
for _, state in ipairs(input.states) do
  local key, count = state_key(state, input.owner), 0
  for _, range in ipairs(input.ranges) do
    if not input.limit then
      count = count + call('ZCOUNT', key, range[1], range[2])
    elseif count < input.limit then
      local ids = input.newest_first
        and call('ZREVRANGEBYSCORE', key, range[2], range[1], 'LIMIT', 0, input.limit - count)
        or call('ZRANGEBYSCORE', key, range[1], range[2], 'LIMIT', 0, input.limit - count)
      for _, id in ipairs(ids) do found[#found + 1] = id end
      count = count + #ids
    end
  end
  if not input.limit then found[state] = count end
end
return found
