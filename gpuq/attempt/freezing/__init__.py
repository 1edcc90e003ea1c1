"""Freezing and thawing one attempt on its own host. Nothing here knows the store."""
