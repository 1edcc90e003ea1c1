-- An attempt's time on its GPUs, as in model/intervals.py. Each function takes a stored attempt or a lease.

-- The intervals in which it held its GPUs, as a list of {start, end}.
local function intervals_on_gpus(attempt)
  local intervals, start = {}, attempt.started_at
  for i, freeze in ipairs(attempt.freezes or {}) do
    intervals[i] = {start, math.max(start, freeze.frozen_at)}
    if not freeze.thawed_at then return intervals end
    start = freeze.thawed_at
  end
  intervals[#intervals + 1] = {start, math.max(start, attempt.ended_at or now)}
  return intervals
end

local function active_s(attempt)
  local seconds = 0
  for _, interval in ipairs(intervals_on_gpus(attempt)) do seconds = seconds + interval[2] - interval[1] end
  return seconds
end

-- Moves its start, and its freezes with that, as after a step of the clock.
local function move_start(attempt, started_at)
  local shift = started_at - attempt.started_at
  for _, freeze in ipairs(attempt.freezes or {}) do
    freeze.frozen_at, freeze.thawed_at = freeze.frozen_at + shift, freeze.thawed_at and freeze.thawed_at + shift
  end
  attempt.started_at = started_at
end
