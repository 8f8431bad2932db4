"""Captures Python as a graph, rewrites the graph and runs it on an engine."""
