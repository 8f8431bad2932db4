"""Branches and loops on tensors: follows each path from the same state, and merges what differs."""
