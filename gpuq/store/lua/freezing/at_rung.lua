-- Begins an attempt's wait at a rung, or ends it. In: lease, rung (0 ends it). Out: whether it has.
local lease = get_lease(input.lease)
if not lease or (input.rung > 0 and (lease.at_rung or lease.stop)) then return false end
lease.at_rung = input.rung > 0 and input.rung or nil
set_lease(lease)
note_run(lease.run)
return true
