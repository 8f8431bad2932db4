"""Rewrites that make a program smaller or faster without changing what it computes."""

from sampan.compiler.passes.pipeline import baked, optimize, simplify

__all__ = ["baked", "optimize", "simplify"]
