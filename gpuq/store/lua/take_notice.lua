-- Hands out one webhook that is due, and books its next try in case this one fails.
-- In: delays_s (before the second try, the third, ...). Out: null, or {first, last, is_last_try}.
local id = call('ZRANGEBYSCORE', 'gpuq:notices', 0, now, 'LIMIT', 0, 1)[1]
if not id then return nil end
local delay = input.delays_s[call('HINCRBY', submission_key(id), 'notified', 1)]
if delay then call('ZADD', 'gpuq:notices', now + delay, id) else call('ZREM', 'gpuq:notices', id) end
return {first = tonumber(id), last = tonumber(call('HGET', submission_key(id), 'last')), is_last_try = not delay}
