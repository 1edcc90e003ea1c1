"""A comparison as text, for the command line and the dashboard alike."""
