-- Counts the runs in a state by their owner, a submission at a time. In: state, first (the id to begin at).
-- Out: {sums: {"waiting OWNER": count}, next (the id to go on from, if any is left)}.
local sums, first = {}, input.first
if call('EXISTS', 'gpuq:shared') == 1 then -- it has an index for each owner
  for _, name in ipairs(call('HKEYS', 'gpuq:people')) do
    sums['waiting ' .. name] = call('ZCARD', state_key(input.state, name))
  end
  return {sums = sums}
end
for _ = 1, CHUNK do
  local id = call('ZRANGEBYSCORE', state_key(input.state), first, '+inf', 'LIMIT', 0, 1)[1]
  if not id then return {sums = sums} end
  local run = get_run(id)
  local name, last = 'waiting ' .. owner_of(run), call('HGET', submission_key(run.submission), 'last')
  sums[name] = (sums[name] or 0) + call('ZCOUNT', state_key(input.state), id, last)
  first = last + 1
end
return {sums = sums, next = first}
