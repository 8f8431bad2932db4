"""Has a loop keep what its gradient reads, for an engine that appends and writes in place."""

from sampan.compiler.keeping.pairing import Keeper, keeping_turns

__all__ = ["Keeper", "keeping_turns"]
