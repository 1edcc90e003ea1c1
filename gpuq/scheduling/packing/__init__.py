"""How many runs of a sweep a GPU should take.

`observer` compares each run's pace with itself as neighbours come and go, `gains` makes a GPU's pace of those
comparisons, `controller` chooses the number, and `room` keeps it within the host.
"""
