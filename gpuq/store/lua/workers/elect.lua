-- Makes the caller the scheduler if there is none, or if the one that there is has gone or fallen silent.
-- In: candidate {term, gpu_key, host, pid}, silent_term. Out: the scheduler.
local holder = cjson.decode(call('GET', 'gpuq:scheduler') or 'false')
local is_there = holder and holder.gpu_key ~= input.candidate.gpu_key and listeners(holder.gpu_key) > 0
if is_there and holder.term ~= input.silent_term then return holder end
call('SET', 'gpuq:scheduler', cjson.encode(input.candidate))
return input.candidate
