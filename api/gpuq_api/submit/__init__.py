"""Submits, reruns and extensions: from a request to staged runs."""
