"""From what a run prints to reports."""
