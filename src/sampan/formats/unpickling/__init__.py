"""Reading pickles without running anything that they name.

`records` reads a file into notes of what it asks for. `building` makes values of the notes, by the
tables in `arrays`, `standard` and `declared`, and makes a `Placeholder` of all else.
"""

from sampan.formats.unpickling.building import Builder
from sampan.formats.unpickling.placeholder import Placeholder
from sampan.formats.unpickling.records import Parts, UnreadableError, read_records

__all__ = ["Builder", "Parts", "Placeholder", "UnreadableError", "read_records"]
