-- A worker's word that an attempt is frozen, which frees its GPUs.
-- In: lease, phase (that the worker has acted on), gpu_mib, host_mib, why (if it was to be thawed).
local lease = get_lease(input.lease)
if not lease or lease.phase ~= input.phase then return end
enter_phase(lease, 'frozen')
local freezing, freezes = lease.freezing, lease.freezes or {}
freezing.gpu_mib, freezing.host_mib = input.gpu_mib, input.host_mib
freezing.not_thawed = type(input.why) == 'string' and {at = now, why = input.why} or nil
if input.gpu_mib > (lease.peak_mib or 0) * #lease.gpu_keys then
  lease.peak_mib = math.ceil(input.gpu_mib / math.max(1, #lease.gpu_keys))
end
if #freezes == 0 or freezes[#freezes].thawed_at then freezes[#freezes + 1] = {frozen_at = now} end
lease.freezes = freezes
rebook(lease, {}, granted_keys(lease))
change_attempt(lease, function(attempt) attempt.freezes = freezes end)
