-- Moves the start of a running attempt, after a step of the clock. In: lease, started_at.
local lease = get_lease(input.lease)
if not lease or lease.vacated_gpu_keys then return end
lease.started_at = input.started_at
set_lease(lease)
local run = run_of(lease)
if run then
  local attempt = get_json(run_key(run.id), attempt_field(lease))
  attempt.started_at = input.started_at
  set_json(run_key(run.id), attempt_field(lease), attempt)
  note_run(run.id)
end
