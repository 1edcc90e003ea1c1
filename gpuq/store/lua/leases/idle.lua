-- Adds to the time for which an attempt has held a GPU without using it. In: run, attempt, gpu_s.
if call('HEXISTS', run_key(input.run), 'attempt:' .. input.attempt) == 1 then
  local run = get_run(input.run)
  local was_indexed = unindex_ended_run(run)
  call('HINCRBYFLOAT', run_key(input.run), 'idle:' .. input.attempt, input.gpu_s)
  if was_indexed then index_ended_run(run) end
end
