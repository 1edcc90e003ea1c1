"""Runs side by side: their ranking, rows and means."""
