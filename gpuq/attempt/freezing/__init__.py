"""Freezing and thawing one attempt on its own host. Only `requests` knows the store."""
