-- Events, queued for each target by the script that makes them true.
--
--   gpuq:notice_targets                targets, by when their first notice is due
--   gpuq:notice_target:TARGET          channel, address, booked_at. For each notice that was handed out: tries:TOPIC,
--                                      and through:TOPIC, the number of its last event
--   gpuq:notice_topics:TARGET          its notices, by when each is due. The events of one topic make one notice
--   gpuq:notice_events:TARGET:TOPIC    events, by their number
--   gpuq:notice_pace:TARGET            lives PACE_S longer for each paced notice
local function load_notices()
  local notices = {}
  -- A paced notice waits GATHER_S for more events. Once a target has had its burst, it waits up to PACE_S.
  local GATHER_S, PACE_S, BURST, MAJOR_BURST = 3, 900, 4, 12
  local IS_MAJOR = {['run.ended'] = true, ['sweep.ended'] = true, ['sweep.held'] = true}
  local OPTIONS = {'notify', 'notify_cmd', 'notify_on'}

  -- A program gets each major event at once, and on its own. All else is gathered.
  local function is_paced(channel, kind) return channel == 'apprise' or not IS_MAJOR[kind] end

  local function pace_s(target) return math.max(0, call('PTTL', 'gpuq:notice_pace:' .. target) / 1000) end

  function notices.due_at(target, channel, kind)
    if not is_paced(channel, kind) then return now end
    local wait_s = pace_s(target) - ((IS_MAJOR[kind] and MAJOR_BURST or BURST) - 1) * PACE_S
    return now + math.max(GATHER_S, math.min(PACE_S, wait_s))
  end

  function notices.count_as_sent(target, channel, kind)
    if not is_paced(channel, kind) then return end
    call('SET', 'gpuq:notice_pace:' .. target, '', 'EX', math.ceil(math.min(pace_s(target) + PACE_S, MAJOR_BURST * PACE_S)))
  end

  -- Lists a target under its first notice, or forgets it with its last.
  function notices.index(target)
    local due_at = call('ZRANGE', 'gpuq:notice_topics:' .. target, 0, 0, 'WITHSCORES')[2]
    if not due_at then
      call('ZREM', 'gpuq:notice_targets', target)
      return call('DEL', 'gpuq:notice_target:' .. target)
    end
    call('ZADD', 'gpuq:notice_targets', due_at, target)
    call('HSET', 'gpuq:notice_target:' .. target, 'booked_at', now)
  end

  -- If the clock has stepped back since a target's notices were booked, they step back with it.
  function notices.follow_clock(target)
    local step_s = now - (call('HGET', 'gpuq:notice_target:' .. target, 'booked_at') or now)
    if step_s > -1 then return end
    local key = 'gpuq:notice_topics:' .. target
    for _, topic in ipairs(call('ZRANGE', key, 0, -1)) do call('ZINCRBY', key, step_s, topic) end
    notices.index(target)
  end

  -- Brings a notice forward, unless it has been handed out and so has its next try booked.
  local function advance(target, topic, due_at)
    if call('HEXISTS', 'gpuq:notice_target:' .. target, 'tries:' .. topic) == 1 then return end
    if call('EXISTS', 'gpuq:notice_events:' .. target .. ':' .. topic) == 0 then return end
    call('ZADD', 'gpuq:notice_topics:' .. target, 'LT', due_at, topic)
  end

  -- `cwd` is a command's: the same line in two directories is two targets.
  local function enqueue(member, channel, address, event, cwd)
    local target = redis.sha1hex(channel .. ' ' .. address .. (cwd or '')) .. ':' .. (member or '')
    local topic = event.kind .. ':' .. (IS_MAJOR[event.kind] and event.first or event.sweep or '')
    if channel == 'apprise' then topic = 'all' end
    notices.follow_clock(target)
    call('HSET', 'gpuq:notice_target:' .. target, 'channel', channel, 'address', address)
    call('ZADD', 'gpuq:notice_events:' .. target .. ':' .. topic, call('INCR', 'gpuq:last_event'), cjson.encode(event))
    advance(target, topic, notices.due_at(target, channel, event.kind))
    -- A sweep's failures come before the word of its end.
    if IS_MAJOR[event.kind] and event.sweep then advance(target, 'run.failed:' .. event.sweep, now - 0.001) end
    notices.index(target)
  end

  local known = {}

  -- What the notices of a submission need of it, or false if none of its runs has a target.
  local function facts_of(submission)
    if known[submission] == nil then
      local key = submission_key(submission)
      known[submission] = call('HEXISTS', key, 'notify') == 1 and {
        options = get_json(key, 'submission').options, changes = get_json(key, 'notice_changes') or {},
        sweep = tonumber(call('HGET', key, 'sweep')), last = tonumber(call('HGET', key, 'last')),
      }
    end
    return known[submission]
  end

  -- Queues an event for the targets that want it. `changes` are laid over the submission's options.
  local function tell(submission, changes, event)
    local facts, options = facts_of(submission), {}
    for _, name in ipairs(OPTIONS) do
      local value = changes[name] or facts.options[name]
      options[name] = value ~= cjson.null and value or nil
    end
    event.sweep = facts.sweep
    for _, word in ipairs(next(options.notify_on or {}) and options.notify_on or DEFAULT_NOTIFY_ON) do
      if word == string.match(event.kind, '%a+$') then
        for url in string.gmatch(options.notify or '', '[^ ]+') do
          local channel = string.match(string.lower(url), '^https?://') and 'webhook' or 'apprise'
          enqueue(member_of(submission), channel, url, event)
        end
        if options.notify_cmd then
          enqueue(member_of(submission), 'command', options.notify_cmd, event, facts.options.cwd)
        end
      end
    end
  end

  function notices.tell_of_run(run, event)
    if not facts_of(run.submission) then return end
    event.first, event.last = run.id, run.id
    tell(run.submission, run.changes, event)
  end

  local function tell_of_sweep(submission, event)
    local facts = facts_of(submission)
    if not facts then return end
    event.first, event.last = tonumber(submission), facts.last
    tell(submission, facts.changes, event)
  end

  -- Of a sweep that is about to hold itself, unless it has no run left to hold.
  function notices.tell_of_hold(submission, failures)
    if #runs_of(submission, 'staged', nil, 1) > 0 then tell_of_sweep(submission, {kind = 'sweep.held', failures = failures}) end
  end

  -- Of a run whose submission has a target. `is_last` says that no other run of its submission is open.
  function notices.tell_of_end(run, is_last)
    local facts = facts_of(run.submission)
    if run.state == 'failed' then notices.tell_of_run(run, {kind = 'run.failed'}) end
    if not facts.sweep then return notices.tell_of_run(run, {kind = 'run.ended', state = run.state}) end
    if is_last then tell_of_sweep(run.submission, {kind = 'sweep.ended'}) end
  end

  -- Takes note of what `gpuq set` changes of a run. A sweep's own events follow the latest change to any of its runs.
  function notices.follow_changes(run, changes)
    local key = submission_key(run.submission)
    for _, name in ipairs(OPTIONS) do
      if changes[name] then
        local latest = get_json(key, 'notice_changes') or {}
        latest[name], known[run.submission] = changes[name], nil
        call('HSET', key, 'notify', 1, 'notice_changes', cjson.encode(latest))
      end
    end
  end

  return notices
end

local loaded_notices

-- Returns the functions above. They are made at their first use, which spares the scripts of a hand-over the time.
function notices()
  loaded_notices = loaded_notices or load_notices()
  return loaded_notices
end
