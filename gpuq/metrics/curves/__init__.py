"""From reports to a run's named curves, and its objective."""
