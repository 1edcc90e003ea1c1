"""Reading what runs write."""
