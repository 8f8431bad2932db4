"""Paddle's names for the bytecode route."""

from sampan.jit.sot import psdb, utils
from sampan.jit.sot.translate import symbolic_translate

__all__ = ["psdb", "symbolic_translate", "utils"]
