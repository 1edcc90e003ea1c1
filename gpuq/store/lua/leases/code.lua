-- Notes the code that an attempt started with. In: run, attempt, code, warning (optional).
local key, field = run_key(input.run), 'attempt:' .. input.attempt
local attempt = get_json(key, field)
if not attempt then return end
attempt.code = input.code
set_json(key, field, attempt)
if input.warning then warn(input.run, input.warning) end
note_run(input.run)
