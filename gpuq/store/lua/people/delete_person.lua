-- Notes whether a person has been deleted. Every host then takes their runs, to fail them. In: name, is_deleted.
local person = get_person(input.name)
person.is_deleted = input.is_deleted
set_person(input.name, person)
for _, text in ipairs(input.is_deleted and call('HVALS', 'gpuq:hosts') or {}) do
  set_stranger(cjson.decode(text), input.name, false)
end
