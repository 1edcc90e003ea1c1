-- Records for the timeline whether a GPU's worker is there, if that has changed. In: key, is_leaving.
local gpu = get_gpu(input.key)
if not gpu then return end
local was_there = true
for _, event in ipairs(get_json('gpuq:gpu_events', gpu.key) or {}) do
  if event.kind == 'joined' or event.kind == 'left' then was_there = event.kind == 'joined' end
end
local is_there = not input.is_leaving and listeners(gpu.key) > 0
if is_there == was_there then return end
add_gpu_event(gpu.key, is_there and 'joined' or 'left')
if is_there and is_failed(gpu) then add_gpu_event(gpu.key, 'failed') end
