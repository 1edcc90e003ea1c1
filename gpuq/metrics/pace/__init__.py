"""A run's pace: `positions` finds what it counts in its curves and output, and `meter` times that."""
