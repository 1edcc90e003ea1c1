-- Makes the caller, which already listens on the GPU's channel, its worker.
-- In: gpu, host, rivals (keys of the host's other GPUs with that index).
-- Out: {previous} or {refused}, each the worker that the GPU had.
local gpu, known = input.gpu, get_gpu(input.gpu.key)
-- Within one state directory a file lock has settled this, and a second listener is a dead connection.
if known and known.worker.home ~= gpu.worker.home and not known.silent and listeners(gpu.key) > 1 then
  return {refused = known.worker}
end
-- A GPU that was swapped or renumbered leaves a record that would make its index ambiguous.
for _, key in ipairs(input.rivals) do
  if listeners(key) == 0 and #leases_on(key) == 0 then drop_gpu(key) end
end
if known then gpu.health, gpu.revision = known.health, known.revision end
set_gpu(gpu, true)
set_json('gpuq:hosts', input.host.name, input.host)
note_board('hosts', input.host.name)
return {previous = known and known.worker}
