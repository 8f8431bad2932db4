"""`paddle.profiler`: the time of training steps, and of the ops and layers within them."""

from sampan.profiler.events import RecordEvent, TracerEventType, in_profiler_mode
from sampan.profiler.profiler import Profiler, ProfilerTarget, export_chrome_tracing
from sampan.profiler.schedules import ProfilerState, make_scheduler
from sampan.profiler.tables import SortedKeys, SummaryView

__all__ = [
    "Profiler",
    "ProfilerState",
    "ProfilerTarget",
    "RecordEvent",
    "SortedKeys",
    "SummaryView",
    "export_chrome_tracing",
    "make_scheduler",
]
