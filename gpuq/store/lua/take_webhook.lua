-- Hands out one webhook that is due, and books its next try in case this one fails.
-- In: delays_s (before the second try, the third, ...). Out: null, or {first, last, is_last_try}.
-- One that was booked at a time still to come has seen the clock step back, and its delay starts anew.
local latest, due_at = unpack(call('ZRANGE', 'gpuq:webhooks', -1, -1, 'WITHSCORES'))
if latest then
  local waits_s = input.delays_s[tonumber(call('HGET', submission_key(latest), 'notified') or 0)] or 0
  if tonumber(due_at) > now + waits_s + 1 then call('ZADD', 'gpuq:webhooks', now + waits_s, latest) end
end
local id = call('ZRANGEBYSCORE', 'gpuq:webhooks', 0, now, 'LIMIT', 0, 1)[1]
if not id then return nil end
local delay = input.delays_s[call('HINCRBY', submission_key(id), 'notified', 1)]
if delay then call('ZADD', 'gpuq:webhooks', now + delay, id) else call('ZREM', 'gpuq:webhooks', id) end
return {first = tonumber(id), last = tonumber(call('HGET', submission_key(id), 'last')), is_last_try = not delay}
