-- Drops a GPU that has no worker and no run. In: key, with_host (if it is its last). Out: whether it is gone.
local gpu = get_gpu(input.key)
if is_online(gpu) then return false end
local leases = {}
for i, id in ipairs(leases_on(input.key)) do
  leases[i] = get_lease(id)
  if run_of(leases[i]) then return false end
end
for _, lease in ipairs(leases) do drop_lease(lease) end
drop_gpu(input.key)
if not (gpu and input.with_host) then return true end
for _, key in ipairs(call('HKEYS', 'gpuq:gpus')) do
  if key:sub(1, #gpu.host + 1) == gpu.host .. '/' then return true end
end
call('HDEL', 'gpuq:hosts', gpu.host)
note_board('hosts', gpu.host)
return true
