-- Gives a trial its parameters, unless it has some, if its sweep has gained no other points since they were drawn.
-- In: sweep, revision (of the sweep), run, row (as text). Out: its row, or null if the sweep has another revision.
-- With a sweep alone, out: its revision.
local parts = {}
for id in submissions_of(input.sweep) do
  parts[#parts + 1] = id .. ':' .. (call('HGET', submission_key(id), 'draws') or 0)
end
local revision = table.concat(parts, ' ')
if not input.run then return revision end

local row, submission = unpack(call('HMGET', run_key(input.run), 'row', 'submission'))
if not row or not cjson.decode(row).is_undrawn then return row or input.row end
if revision ~= input.revision then return nil end
call('HSET', run_key(input.run), 'row', input.row)
call('HINCRBY', submission_key(submission), 'draws', 1)
note_run(input.run)
return input.row
