-- Carries the chores on by one chunk. Out: how many are left.
do_chores()
return call('LLEN', 'gpuq:chores')
