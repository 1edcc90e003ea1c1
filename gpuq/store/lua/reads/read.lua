-- In: ids. Out: as read_runs.
return read_runs(input.ids)
