-- Raises an attempt's peak memory. Once that is steady it also becomes the estimate for `--vram auto`.
-- In: lease, peak_mib, steady.
local lease = get_lease(input.lease)
if not lease then return end
if input.peak_mib > (lease.peak_mib or 0) then
  lease.peak_mib = input.peak_mib
  set_lease(lease)
  move_epoch()
end
if input.steady or call('HEXISTS', 'gpuq:estimates', lease.shape.group or '') == 1 then
  raise_estimate(lease, input.peak_mib)
end
