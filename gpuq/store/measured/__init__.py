"""What workers have measured of runs: their metrics, their rungs, and how well they share a GPU."""
