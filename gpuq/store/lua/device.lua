-- In: key. Out: null, or the device and the leases that are on it or that its worker supervises.
local device = call('HGET', 'gpuq:devices', input.key)
if not device then return nil end
local leases = {}
for i, id in ipairs(call('SMEMBERS', 'gpuq:leased:' .. input.key)) do leases[i] = call('HGET', 'gpuq:leases', id) end
return {device = device, listeners = listeners(input.key), leases = leases}
