-- Notes where the attempt's record is, before its command may start. The first claim stands.
-- In: lease, claim. Out: null if the lease is over, or else the lease, its run, devices and environment.
local lease = get_lease(input.lease)
if not lease then return nil end
local run = run_of(lease)
if not lease.claim then
  lease.claim, lease.started_at = input.claim, now
  set_lease(lease)
  if run then
    local attempt = cjson.decode(run[attempt_field(lease)])
    attempt.home, attempt.cwd, attempt.started_at = input.claim.home, input.claim.cwd, now
    set_json(run_key(run.id), attempt_field(lease), attempt)
  end
end
local result = read_runs({run and run.id or nil})
result.lease, result.devices = cjson.encode(lease), {}
for i, device in ipairs(lease.devices) do result.devices[i] = call('HGET', 'gpuq:devices', device) end
return result
