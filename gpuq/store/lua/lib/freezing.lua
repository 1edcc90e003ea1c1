-- Freezing and thawing. The scripts ask and book, and the attempt's worker does it and reports.

local function is_frozen_or_on_the_way(lease) return lease.freezing ~= nil and lease.phase ~= 'returning' end

local function set_lease_and_wake(lease)
  set_lease(lease)
  note_run(lease.run)
  tell_worker(lease.worker, 'wake')
end

-- Whether a freeze could begin now. Only a person may ask again soon after a refusal.
local function can_freeze(lease, cause)
  if not lease or lease.phase ~= 'claimed' or not run_of(lease) then return false end
  local worker = get_gpu(lease.worker)
  if not is_online(worker) or worker.is_draining then return false end -- one that is draining would get no thaw
  if cause == 'asked' or cause == 'lent' then return true end
  local refused_s_ago = lease.not_frozen and now - lease.not_frozen.at or math.huge
  return lease.shape.freezable == true and not (0 <= refused_s_ago and refused_s_ago < REFUSAL_LASTS_S)
end

local function begin_freeze(lease, cause, for_run)
  enter_phase(lease, 'freezing')
  lease.freezing, lease.not_frozen = {cause = cause, for_run = for_run, is_held = cause == 'asked'}, nil
  set_lease_and_wake(lease)
end

-- Stores a lease whose GPUs or whose host memory have changed. A plan that was made before is void.
local function rebook(lease, gpu_keys, vacated_gpu_keys)
  drop_lease(lease)
  lease.gpu_keys, lease.vacated_gpu_keys = gpu_keys, vacated_gpu_keys
  add_lease(lease)
  next_lease_id()
  note_run(lease.run)
end
