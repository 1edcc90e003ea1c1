-- Moves a stage on with no new children, unless somebody else has moved it. In: stage, after, through (ids of runs).
if not is_stage_at(input.stage, input.after) then return end
advance_stage(input.stage, input.through)
tell_stages_if_finished(input.stage)
do_chores()
