"""The commands that show GPUs and hosts."""
