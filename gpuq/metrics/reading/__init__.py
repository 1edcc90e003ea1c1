"""From a run's files to reports, each with the place that it came from."""
