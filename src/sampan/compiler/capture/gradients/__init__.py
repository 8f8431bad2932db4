"""Backward passes inside a capture and through its graph, and custom gradients."""
