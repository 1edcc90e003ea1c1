-- Carries the chores on by one chunk. Out: how many are left.
do_chores()
return chores_left()
