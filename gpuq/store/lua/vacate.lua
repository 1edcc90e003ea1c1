-- Frees the GPUs, cores and memory of an attempt whose processes are gone, and whose files are still being returned.
-- Its run goes on as running until `finish`. In: lease, age_s, duration_s.
local lease = get_lease(input.lease)
if not lease or lease.vacated_gpu_keys then return end
drop_lease(lease)
lease.vacated_gpu_keys, lease.gpu_keys = lease.gpu_keys, {}
add_lease(lease)
local run = run_of(lease)
if run then
  local attempt = get_json(run_key(run.id), attempt_field(lease))
  set_times(attempt, input.age_s, input.duration_s)
  set_json(run_key(run.id), attempt_field(lease), attempt)
  note_run(run.id)
end
