-- Moves the start of a running attempt, after a step of the clock. In: lease, started_at.
local lease = get_lease(input.lease)
if not lease or lease.phase == 'returning' then return end
move_start(lease, input.started_at)
set_lease(lease)
change_attempt(lease, function(attempt) move_start(attempt, input.started_at) end)
