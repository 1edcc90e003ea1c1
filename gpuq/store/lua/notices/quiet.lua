-- Marks a running attempt as quiet and tells its owner, or takes the mark away, or has it stopped for max_idle.
-- In: lease, revision (of the lease that this was decided on), quiet (none: no mark), warning, stops.
local lease = get_lease(input.lease)
local run = lease and lease.revision == input.revision and run_of(lease)
if not run then return end
if input.stops then return stop(run, 'idle') end
lease.quiet, wakes_scheduler = input.quiet, false
set_lease(lease)
note_run(run.id)
if input.warning then warn(run.id, input.warning) end
if input.quiet then notices().tell_of_run(run, {kind = 'run.quiet', quiet = input.quiet}) end
