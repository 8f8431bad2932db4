"""Records the API calls of a program as lines of text, and reads, checks and replays them."""

from sampan.api_tracer.hooks import Tracer
from sampan.api_tracer.recording import start_api_tracer, stop_api_tracer

__all__ = ["Tracer", "start_api_tracer", "stop_api_tracer"]
