"""The commands that stage runs."""
