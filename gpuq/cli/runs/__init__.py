"""The commands that show and change runs."""
