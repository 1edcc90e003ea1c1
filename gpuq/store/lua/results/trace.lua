-- Stores a run's trace in the record of its setting, and forgets the settings that came longest ago.
-- In: run, sweep, ranking, setting, trace (as text), kept_settings, kept_seeds.
if call('EXISTS', run_key(input.run)) == 0 then return end
local key, field = 'gpuq:rungs:' .. input.sweep, input.ranking .. ' ' .. input.setting
local record = get_json(key, field)
if not record then
  record = {traces = {}}
  local settings = get_json(key, input.ranking) or {}
  settings[#settings + 1] = input.setting
  if #settings > input.kept_settings then call('HDEL', key, input.ranking .. ' ' .. table.remove(settings, 1)) end
  set_json(key, input.ranking, settings)
end
local run, seeds = tostring(input.run), 0
for _ in pairs(record.traces) do seeds = seeds + 1 end
if record.traces[run] or seeds < input.kept_seeds then
  record.traces[run] = input.trace
  set_json(key, field, record)
end
