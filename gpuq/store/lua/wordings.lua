-- In: ids. Out: [id, submission, row] for those of the runs that exist, and each of their submissions once.
local runs, submissions = {}, {}
for _, id in ipairs(input.ids) do
  local submission, row = unpack(call('HMGET', run_key(id), 'submission', 'row'))
  if submission then
    runs[#runs + 1] = {id, submission, row}
    submissions[submission] = submissions[submission] or call('HGET', submission_key(submission), 'submission')
  end
end
return {runs = runs, submissions = submissions}
