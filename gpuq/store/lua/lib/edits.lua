-- What `gpuq set` stores for a run of its own: options, a history, and blobs in place of its submission's.

local function own_bytes(run)
  local bytes = 0
  for _, field in ipairs({'row', 'changes', 'history'}) do bytes = bytes + call('HSTRLEN', run_key(run.id), field) end
  return bytes
end

local function use_blob(digest, owner)
  if call('HINCRBY', 'gpuq:blob_users', digest, 1) > 1 then return end
  call('PERSIST', 'gpuq:blob:' .. digest)
  if owner and call('HSETNX', 'gpuq:blob_owners', digest, owner) == 1 then
    call('HINCRBY', 'gpuq:stored_bytes', owner, call('STRLEN', 'gpuq:blob:' .. digest))
  end
end

-- Gives a run these blobs in place of those that it had. `digests` has spaces between them.
local function set_own_blobs(run, digests)
  local before = call('HGET', run_key(run.id), 'blobs')
  if not before and digests == '' then return end
  for digest in string.gmatch(digests, '%S+') do use_blob(digest, member_of(run.submission)) end
  for digest in string.gmatch(before or '', '%S+') do release_blob(digest) end
  call('HSET', run_key(run.id), 'blobs', digests)
end

local function prune_own_snapshot(run)
  local overlay, blobs = unpack(call('HMGET', run_key(run.id), 'overlay', 'blobs'))
  local archive = overlay and cjson.decode(call('GET', 'gpuq:blob:' .. overlay)).archive_blob
  if archive then set_own_blobs(run, (string.gsub(blobs, archive, ''))) end
end
