-- Drops a device that has no worker and no run. In: key. Out: whether it is gone.
if is_online(input.key) then return false end
local leases = {}
for i, id in ipairs(call('SMEMBERS', 'gpuq:leased:' .. input.key)) do
  leases[i] = get_lease(id)
  if run_of(leases[i]) then return false end
end
for _, lease in ipairs(leases) do
  drop_lease(lease)
  withdraw_job(lease)
end
call('HDEL', 'gpuq:devices', input.key)
call('DEL', 'gpuq:strikes:' .. input.key)
call('SREM', 'rq:queues', 'rq:queue:gpuq-' .. input.key)
move_epoch()
return true
