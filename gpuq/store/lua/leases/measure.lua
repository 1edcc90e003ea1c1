-- Raises an attempt's peak memory. Once that is steady it also becomes the estimate for `--vram auto`.
-- In: lease, peak_mib, is_steady.
local lease = get_lease(input.lease)
if not lease then return end
lease.peak_mib = math.max(input.peak_mib, lease.peak_mib or 0)
lease.is_peak_steady = lease.is_peak_steady or input.is_steady
set_lease(lease)
local group = lease.shape.auto and lease.shape.group
if group and (input.is_steady or call('HEXISTS', 'gpuq:estimates', group) == 1) then
  raise_estimate(group, input.peak_mib)
end
