-- Out: the targets that have a notice due, the longest overdue first.
local latest = call('ZRANGE', 'gpuq:notice_targets', -1, -1)[1]
if latest then notices().follow_clock(latest) end
return call('ZRANGEBYSCORE', 'gpuq:notice_targets', '-inf', now)
