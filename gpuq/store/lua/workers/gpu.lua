-- In: key. Out: null, or the GPU and the leases that are on it or that its worker supervises.
local gpu = call('HGET', 'gpuq:gpus', input.key)
if not gpu then return nil end
local leases = {}
for i, id in ipairs(leases_on(input.key)) do leases[i] = call('HGET', 'gpuq:leases', id) end
return {gpu = gpu, listeners = listeners(input.key), leases = leases}
