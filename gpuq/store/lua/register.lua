-- Makes the caller, which already listens on the device's channel, its worker.
-- In: device. Out: {previous} or {refused}, each the worker that the device had.
local device, known = input.device, get_json('gpuq:devices', input.device.key)
-- Within one state directory a file lock has settled this, and a second listener is a dead connection.
if known and known.worker.home ~= device.worker.home and not known.silent and listeners(device.key) > 1 then
  return {refused = known.worker}
end
-- A card that was swapped or renumbered leaves a record that would make its index ambiguous.
for key, text in pairs(hash('gpuq:devices') or {}) do
  local other = cjson.decode(text)
  if key ~= device.key and other.host == device.host and other.card.index == device.card.index
      and listeners(key) == 0 and call('EXISTS', 'gpuq:leased:' .. key) == 0 then
    call('HDEL', 'gpuq:devices', key)
  end
end
if known then device.paused, device.struck = known.paused, known.struck end
set_device(device)
return {previous = known and known.worker}
