-- In: parents ([first, last] of ids), after (a [parent, child] of an earlier reply).
-- Out: up to CHUNK of [parent, child], in order.
local from = input.after and '(' .. child_entry(unpack(input.after)) or '[' .. padded_id(input.parents[1])
local upto, found = '(' .. padded_id(input.parents[2]) .. ';', {}
for _, entry in ipairs(call('ZRANGEBYLEX', 'gpuq:children', from, upto, 'LIMIT', 0, CHUNK)) do
  local parent, child = string.match(entry, '(%d+):(%d+)')
  found[#found + 1] = {tonumber(parent), tonumber(child)}
end
return found
