"""Reasons and warnings in words. No code reads the words back."""
