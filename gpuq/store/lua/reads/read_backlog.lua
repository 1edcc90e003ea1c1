-- The front of some buckets, in segments: runs of one submission and priority that follow each other.
-- In: buckets (names), most (segments, over all of them).
-- Out: for each bucket {segments: [[submission, priority, first, last, count, sweep]], is_whole}.
local function entry(key, position)
  local found = call('ZRANGE', key, position, position, 'WITHSCORES')
  return tonumber(found[1]), -tonumber(found[2])
end

-- The position after the segment that begins at `from`, by bisection.
local function end_of_segment(key, from, size, priority, last_of_submission)
  local inside, outside = from, math.min(size, from + last_of_submission - entry(key, from) + 1)
  while outside - inside > 1 do
    local middle = math.floor((inside + outside) / 2)
    local id, its_priority = entry(key, middle)
    if its_priority == priority and id <= last_of_submission then inside = middle else outside = middle end
  end
  return outside
end

local found, left = {}, input.most
for number, name in ipairs(input.buckets) do
  local key, segments, position = 'gpuq:bucket:' .. name, {}, 0
  local size, share = call('ZCARD', key), math.max(1, left / (#input.buckets - number + 1))
  while position < size and #segments < share do
    local first, priority = entry(key, position)
    local submission = call('HGET', run_key(first), 'submission')
    local last, sweep = unpack(call('HMGET', submission_key(submission), 'last', 'sweep'))
    local after = end_of_segment(key, position, size, priority, tonumber(last))
    table.insert(segments, {
      tonumber(submission), priority, first, (entry(key, after - 1)), after - position, tonumber(sweep) or false,
    })
    position = after
  end
  found[number], left = {segments = segments, is_whole = position == size}, left - #segments
end
return found
