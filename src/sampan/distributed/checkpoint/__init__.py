"""Paddle's checkpoints in folders, whose weights can be renamed, split and joined on the way."""
