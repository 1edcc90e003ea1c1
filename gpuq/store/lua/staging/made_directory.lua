-- Notes that gpuq has made a run's directory. In: run, directory (as text).
if call('EXISTS', run_key(input.run)) == 1 then call('HSET', run_key(input.run), 'made_directory', input.directory) end
