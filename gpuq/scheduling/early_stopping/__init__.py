"""Which runs of a sweep to stop. Nothing here does I/O."""
