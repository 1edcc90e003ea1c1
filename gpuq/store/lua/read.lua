-- In: ids. Out: those of the runs that exist.
return read_runs(input.ids)
