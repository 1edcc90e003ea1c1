-- Leaves the scheduler's role to the other workers. In: term.
local holder = cjson.decode(call('GET', 'gpuq:scheduler') or 'false')
if holder and holder.term == input.term then
  call('DEL', 'gpuq:scheduler')
  call('PUBLISH', channel('scheduler'), '')
end
