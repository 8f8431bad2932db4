"""Generates programs, compares compiled with eager code, and shrinks what differs: `make fuzz`."""
