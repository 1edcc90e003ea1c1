"""The commands that show what runs have found."""
