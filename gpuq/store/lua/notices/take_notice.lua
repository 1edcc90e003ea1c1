-- Hands out a target's first notice that is due, and books its next try in case this one fails or is cut off.
-- In: target, delays_s (before the second try, the third, ...), most (events).
-- Out: null, or {topic, channel, address, events (as text), last_event, tries}.
local target = input.target
notices().follow_clock(target)
local topic = call('ZRANGEBYSCORE', 'gpuq:notice_topics:' .. target, '-inf', now, 'LIMIT', 0, 1)[1]
if not topic then return nil end
local key, events_key = 'gpuq:notice_target:' .. target, 'gpuq:notice_events:' .. target .. ':' .. topic
local tries = call('HINCRBY', key, 'tries:' .. topic, 1)
call('ZADD', 'gpuq:notice_topics:' .. target, now + input.delays_s[math.min(tries, #input.delays_s)], topic)
notices().index(target)
-- It keeps the events of its first try. So a later event has all of its own tries, in the next notice.
local channel, address, through = unpack(call('HMGET', key, 'channel', 'address', 'through:' .. topic))
local events = call('ZRANGEBYSCORE', events_key, '-inf', through or '+inf', 'LIMIT', 0, input.most)
through = through or call('ZSCORE', events_key, events[#events])
call('HSET', key, 'through:' .. topic, through)
return {
  topic = topic, channel = channel, address = address, tries = tries, events = '[' .. table.concat(events, ',') .. ']',
  last_event = tonumber(through),
}
