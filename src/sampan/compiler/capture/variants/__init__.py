"""Finished captures at work: each is a guard, a graph and an epilogue, cached for its function."""
