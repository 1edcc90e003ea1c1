-- Notes which run has each directory, unless a later one has it. In: runs {directory: id}, only_if_free.
for directory, id in pairs(input.runs) do
  local holder = tonumber(call('HGET', 'gpuq:directories', directory))
  local is_free = not holder or call('EXISTS', run_key(holder)) == 0
  if call('EXISTS', run_key(id)) == 1 and (is_free or (holder < id and not input.only_if_free)) then
    call('HSET', 'gpuq:directories', directory, id)
    call('HSET', run_key(id), 'directory', directory)
  end
end
