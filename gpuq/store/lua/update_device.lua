-- In: key, and any of condition, silent, paused (a sentence, or false to resume).
local device = get_json('gpuq:devices', input.key)
if not device then return end
if input.condition then device.condition = input.condition end
if input.silent ~= nil then device.silent = input.silent end
if input.paused ~= nil then
  device.paused, device.struck = input.paused or nil, nil
  call('DEL', 'gpuq:strikes:' .. input.key)
end
set_device(device)
