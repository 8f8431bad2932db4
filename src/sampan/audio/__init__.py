"""Sound files, and features of sounds."""

from sampan.audio import backends, datasets, features, functional
from sampan.audio.backends import info, load, save

__all__ = ["backends", "datasets", "features", "functional", "info", "load", "save"]
