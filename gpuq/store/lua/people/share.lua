-- Makes the store a shared queue's, if it has never had a run. Out: whether it is one.
if call('EXISTS', 'gpuq:last_run') == 0 then call('SET', 'gpuq:shared', 1) end
return call('EXISTS', 'gpuq:shared') == 1
