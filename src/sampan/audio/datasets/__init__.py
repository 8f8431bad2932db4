"""Data sets of labelled sounds."""

from sampan.audio.datasets.esc50 import ESC50
from sampan.audio.datasets.tess import TESS

__all__ = ["ESC50", "TESS"]
