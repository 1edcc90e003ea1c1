"""Processes, locks, cgroups and privileges, as Linux has them. Nothing here knows of runs."""
