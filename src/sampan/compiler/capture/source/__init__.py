"""The source route: rewrites a function so that all of it, control flow too, is one graph."""
