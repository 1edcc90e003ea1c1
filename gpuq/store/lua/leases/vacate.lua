-- Frees the GPUs, cores and memory of an attempt whose processes are gone, and whose files are still being returned.
-- Its run goes on as running until `finish`. In: lease, age_s, duration_s.
local lease = get_lease(input.lease)
if not lease or lease.phase == 'returning' then return end
enter_phase(lease, 'returning')
drop_lease(lease)
lease.vacated_gpu_keys, lease.gpu_keys = granted_keys(lease), {}
add_lease(lease)
change_attempt(lease, function(attempt) set_times(attempt, input.age_s, input.duration_s) end)
