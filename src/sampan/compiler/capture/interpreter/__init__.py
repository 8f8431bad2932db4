"""Runs Python functions one instruction at a time, as plain Python or under a capture."""
