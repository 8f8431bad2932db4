"""What a capture finds outside the call. Each read becomes a guard or an input of the graph."""
