"""This machine's GPUs: finding them, reading them, and taking turns on them."""
