"""The engine "numpy": the reference, which runs each op's own kernel, after no pass."""
