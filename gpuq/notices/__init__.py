"""Telling people of their runs: the words of a notice, and the three ways to send it."""
