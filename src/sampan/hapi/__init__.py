"""Paddle's high-level API: a training loop in a class, and descriptions of a network."""

from sampan.hapi import callbacks
from sampan.hapi.describing import flops, summary
from sampan.hapi.model import Model

__all__ = ["Model", "callbacks", "flops", "summary"]
