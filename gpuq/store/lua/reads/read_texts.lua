-- What users typed. In: ids, with_metrics.
-- Out: as read_runs, but each run is [id, submission, row, changes, metrics] and each submission [its JSON, sweep].
local runs, submissions, bytes = {}, {}, 0
for position, id in ipairs(input.ids) do
  local submission, row, changes, metrics = unpack(call('HMGET', run_key(id), 'submission', 'row', 'changes', 'metrics'))
  if submission then
    metrics = input.with_metrics and metrics or ''
    runs[#runs + 1], bytes = {id, submission, row, changes, metrics}, bytes + #row + #metrics
    if not submissions[submission] then
      submissions[submission] = call('HMGET', submission_key(submission), 'submission', 'sweep')
      bytes = bytes + #submissions[submission][1]
    end
  end
  if bytes > REPLY_BYTES then return {runs = runs, submissions = submissions, read = position} end
end
return {runs = runs, submissions = submissions, read = #input.ids}
