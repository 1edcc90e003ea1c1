"""Starting attempts, and seeing them to their end."""
