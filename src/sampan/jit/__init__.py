"""Compiling Python code, and saving and loading models."""

from sampan.jit.serialization import load
from sampan.jit.translated_layer import TranslatedLayer
