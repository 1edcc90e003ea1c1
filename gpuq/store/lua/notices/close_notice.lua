-- Drops the events of a notice that was sent or given up. Those that have come since make the next one.
-- In: target, topic, channel, kind (of its events), last_event.
local target, topic = input.target, input.topic
local events_key = 'gpuq:notice_events:' .. target .. ':' .. topic
if call('ZREMRANGEBYSCORE', events_key, '-inf', input.last_event) == 0 then return end
notices().follow_clock(target)
notices().count_as_sent(target, input.channel, input.kind)
call('HDEL', 'gpuq:notice_target:' .. target, 'tries:' .. topic, 'through:' .. topic)
call('ZREM', 'gpuq:notice_topics:' .. target, topic)
for _, text in ipairs(call('ZRANGE', events_key, -CHUNK, -1)) do
  call('ZADD', 'gpuq:notice_topics:' .. target, 'LT', notices().due_at(target, input.channel, cjson.decode(text).kind), topic)
end
notices().index(target)
