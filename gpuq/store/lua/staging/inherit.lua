-- Replaces the row of a child, unless that has changed meanwhile. In: run, before and row (as text). Out: whether it did.
local row, submission = unpack(call('HMGET', run_key(input.run), 'row', 'submission'))
if row ~= input.before then return false end
call('HSET', run_key(input.run), 'row', input.row)
charge(submission, #input.row - #row)
note_run(input.run)
return true
