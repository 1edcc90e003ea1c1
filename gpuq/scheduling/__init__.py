"""Scheduling policy, free of I/O."""
