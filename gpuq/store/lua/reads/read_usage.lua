-- What some runs have used in a period. In: ids, since, before (optional).
-- Out: {"KIND OWNER": amount}, where KIND is gpu_s, idle_s, runs or gpus_held.
local sums, before = {}, input.before or math.huge

local function add(kind, run, amount)
  local name = kind .. ' ' .. owner_of(run)
  sums[name] = (sums[name] or 0) + amount
end

for _, id in ipairs(input.ids) do
  local run = get_run(id)
  if run then
    local counts, held = false, 0
    for _, interval in ipairs(intervals_of(run)) do
      local seconds = math.max(0, math.min(interval.to, before) - math.max(interval.from, input.since))
      add('gpu_s', run, interval.gpus * seconds)
      add('idle_s', run, interval.idle * seconds)
      counts, held = input.since <= interval.to and interval.to < before, interval.gpus
    end
    if counts then add('runs', run, 1) end
    if run.state == 'running' then add('gpus_held', run, held) end
  end
end
return sums
