-- What is kept of runs that have ended, and what outlasts them.

local submissions = {}

local function submission_of(run)
  local id = run.submission
  submissions[id] = submissions[id] or cjson.decode(call('HGET', submission_key(id), 'submission'))
  return submissions[id]
end

local function owner_of(run) return submission_of(run).options.owner or '' end

-- Each interval in which an attempt of a run held its GPUs, as {gpus, from, to, idle}: how many, a shared one counting
-- by its part, and how many of them were idle on average.
local function intervals_of(run)
  local found = {}
  for number = 1, tonumber(call('HGET', run_key(run.id), 'attempts') or 0) do
    local attempt = get_json(run_key(run.id), 'attempt:' .. number)
    local gpus = #(attempt.gpus or {}) * (attempt.gpu_share or 1)
    local idle_gpu_s = tonumber(call('HGET', run_key(run.id), 'idle:' .. number) or 0)
    local idle = math.min(gpus, idle_gpu_s / math.max(active_s(attempt), 0.001))
    for _, interval in ipairs(intervals_on_gpus(attempt)) do
      found[#found + 1] = {gpus = gpus, from = interval[1], to = interval[2], idle = idle}
    end
  end
  return found
end

-- Takes a run's logs off its owner's account.
local function release_logs(run)
  local bytes = 0
  for number = 1, member_of(run.submission) and tonumber(call('HGET', run_key(run.id), 'attempts')) or 0 do
    bytes = bytes + ((get_json(run_key(run.id), 'attempt:' .. number).outcome or {}).log_bytes or 0)
  end
  if bytes > 0 then add_use(member_of(run.submission), 0, -bytes) end
end

local function release_blob(digest)
  if call('HINCRBY', 'gpuq:blob_users', digest, -1) == 0 then
    local owner = call('HGET', 'gpuq:blob_owners', digest)
    if owner then call('HINCRBY', 'gpuq:stored_bytes', owner, -call('STRLEN', 'gpuq:blob:' .. digest)) end
    call('HDEL', 'gpuq:blob_owners', digest)
    call('HDEL', 'gpuq:blob_users', digest)
    call('UNLINK', 'gpuq:blob:' .. digest)
  end
end

-- The runs of a submission share one snapshot, which goes once all that are kept have been pruned.
local function prune_snapshot(run)
  local key = submission_key(run.submission)
  local kept, pruned, blobs = unpack(call('HMGET', key, 'kept', 'pruned', 'blobs'))
  local archive = kept == pruned and submission_of(run).archive_blob
  if archive and call('HSETNX', key, 'is_snapshot_pruned', 1) == 1 then
    call('HSET', key, 'blobs', (string.gsub(blobs, archive, '')))
    release_blob(archive)
  end
end
