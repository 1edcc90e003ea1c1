"""Answers that are worked out from the store, and change nothing."""
