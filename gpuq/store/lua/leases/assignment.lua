-- In: lease. Out: null if it is over, or else its assignment.
local lease = get_lease(input.lease)
return lease and read_assignment(lease)
