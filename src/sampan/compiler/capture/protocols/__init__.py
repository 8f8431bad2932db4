"""Python's protocols under capture, step by step: attributes, operators and calls."""
