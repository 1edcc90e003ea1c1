-- Stores what has been found about sharing a GPU among a sweep's runs. The board has it while any of them is open.
-- In: sweep, group, revision (that was read), packing and evidence (as text).
-- Out: false if another worker has written since.
if call('HEXISTS', 'gpuq:sweeps', input.sweep) == 0 then return true end
local key = 'gpuq:packing:' .. input.sweep
if tonumber(call('HGET', key, 'revision') or 0) ~= input.revision then return false end
call('HSET', key, 'revision', input.revision + 1, 'packing', input.packing, 'evidence', input.evidence)
if has_open_runs(input.sweep) and call('HGET', 'gpuq:packings', input.group) ~= input.packing then
  call('HSET', 'gpuq:packings', input.group, input.packing)
  note_board('packings', input.group)
end
return true
