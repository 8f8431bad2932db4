"""Rewrites that make a program smaller or faster without changing what it computes."""

from sampan.compiler.passes.pipeline import optimize, simplify

__all__ = ["optimize", "simplify"]
