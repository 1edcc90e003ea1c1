-- Books host memory for a freeze. In: lease, mib. Out: null if it is booked, or else the MiB that are free.
local lease = get_lease(input.lease)
if not lease or lease.phase ~= 'freezing' then return 0 end
local free = (get_json('gpuq:hosts', lease.host) or {}).memory_mib or math.huge
for _, text in ipairs(call('HVALS', 'gpuq:leases')) do
  local other = cjson.decode(text)
  if other.host == lease.host and other.phase ~= 'returning' then
    local frozen_mib = other.id ~= lease.id and other.freezing and other.freezing.host_mib or 0
    free = free - (other.shape.mem_mib or 0) - frozen_mib
  end
end
if input.mib > free then return math.max(0, free) end
wakes_scheduler = false
lease.freezing.host_mib = input.mib
set_lease(lease)
next_lease_id() -- a plan that was made without this booking is void
