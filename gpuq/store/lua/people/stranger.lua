-- Notes whether a host lacks a person's account. In: host, name, is_stranger.
-- Out: false if they count as deleted instead, so that their runs are to fail.
local person, host = get_person(input.name), get_json('gpuq:hosts', input.host)
if input.is_stranger and person.is_deleted then return false end
if host then set_stranger(host, input.name, input.is_stranger) end
return true
