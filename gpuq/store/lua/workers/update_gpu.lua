-- In: key, fields (any of condition, silent, health, is_draining and absence).
local gpu = get_gpu(input.key)
if not gpu then return end
for name, value in pairs(input.fields) do gpu[name] = value end
set_gpu(gpu)
