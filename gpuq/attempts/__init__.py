"""Attempts as their own host sees them. Workers use this, and so does the service while a worker is down."""
