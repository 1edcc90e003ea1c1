-- Notes whether a person's directory on a host is past its limit. In: name, host, is_full.
local person = get_person(input.name)
local hosts = input.is_full and {input.host} or {}
for _, other in ipairs(person.full_directory_on or {}) do
  if other ~= input.host then hosts[#hosts + 1] = other end
end
person.full_directory_on = hosts
set_person(input.name, person)
