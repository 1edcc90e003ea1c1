-- In: policy (as text).
call('HSET', 'gpuq:policy', 'policy', input.policy)
note_board('policy', 'policy')
