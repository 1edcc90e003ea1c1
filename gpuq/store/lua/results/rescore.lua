-- Stores summaries that were worked out anew, and takes their runs off the list of those that wait for that.
-- A run whose ranking or metrics have changed again meanwhile stays as it is, and on the list.
-- In: waiting {id: its count of changes, as it was read}, summaries {id: text}.
for id, changes in pairs(input.waiting) do
  if call('HGET', 'gpuq:to_rescore', id) == changes then
    call('HDEL', 'gpuq:to_rescore', id)
    local submission = input.summaries[id] and call('HGET', run_key(id), 'submission')
    if submission then
      local bytes_before = metrics_bytes(id)
      call('HSET', run_key(id), 'metrics', input.summaries[id])
      charge(submission, metrics_bytes(id) - bytes_before)
      note_run(tonumber(id))
    end
  end
end
