-- In: ids. Out: {seconds, notable}: their GPU-seconds in all, and for each that failed, has metrics or lost a parent,
--     [id, reason, GPU-seconds, last attempt if it failed, state, whether it has metrics, score].
local total, notable = 0, {}
for _, id in ipairs(input.ids) do
  local key = run_key(id)
  local state, reason, attempts, text, metrics = unpack(
    call('HMGET', key, 'state', 'reason', 'attempts', 'attempt:1', 'metrics'))
  local seconds = 0
  for number = 1, tonumber(attempts or 0) do
    if number > 1 then text = call('HGET', key, 'attempt:' .. number) end
    local attempt = cjson.decode(text)
    local gpus = #(attempt.gpus or {}) * (attempt.gpu_share or 1) -- a shared GPU counts by the run's part, as in usage
    seconds = seconds + gpus * active_s(attempt)
  end
  total = total + seconds
  local summary = metrics and cjson.decode(metrics)
  local score = summary and summary.score or false
  if state == 'failed' or summary or (reason and string.find(reason, '"dependency_failed"', 1, true)) then
    notable[#notable + 1] = {id, reason, seconds, state == 'failed' and text, state, metrics ~= false, score}
  end
end
return {seconds = total, notable = notable}
