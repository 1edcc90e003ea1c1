"""Slurm's dialect. A job is an ordinary run and an array is a sweep: nothing here schedules."""
