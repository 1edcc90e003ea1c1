-- Grants the leases of one placement and delivers their RQ jobs, if the board that it saw still holds.
-- In: epoch, stamp, leases [{lease, gpus, warning}]. Out: {} if granted, or else {board}.
local valid = tonumber(call('GET', 'gpuq:epoch') or 0) == input.epoch
for _, entry in ipairs(input.leases) do
  local run = get_run(entry.lease.run)
  valid = valid and run and run.state == 'staged' and call('ZSCORE', 'gpuq:lane:' .. lane_of(run), member(run.id))
end
if not valid then return {board = read_board()} end

for _, entry in ipairs(input.leases) do
  local lease, run = entry.lease, get_run(entry.lease.run)
  lease.id, lease.started_at = move_epoch(), now
  lease.attempt = call('HINCRBY', run_key(run.id), 'attempts', 1)
  for _, device in ipairs(lease.devices) do
    for _, id in ipairs(call('SMEMBERS', 'gpuq:leased:' .. device)) do
      local other = get_lease(id)
      if #other.devices > 0 then
        lease.shared = true
        if not other.shared then
          other.shared = true
          set_lease(other)
        end
      end
    end
  end
  for _, device in ipairs({lease.worker, unpack(lease.devices)}) do call('SADD', 'gpuq:leased:' .. device, lease.id) end
  set_lease(lease)
  call('HSET', run_key(run.id), 'lease', lease.id, attempt_field(lease), cjson.encode({
    host = lease.host, worker = lease.worker, devices = lease.devices, gpus = entry.gpus, started_at = now,
  }))
  move(run, 'running')
  if type(entry.warning) == 'string' then warn(run.id, entry.warning) end
  deliver(lease, input.stamp)
end
return {}
