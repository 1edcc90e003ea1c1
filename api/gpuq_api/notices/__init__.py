"""Sending the notices that the store has queued, and watching for runs that have gone quiet."""
