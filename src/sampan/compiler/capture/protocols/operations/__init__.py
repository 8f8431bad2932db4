"""What Python's operators do under capture. Both routes call these in place of the real ones."""

from sampan.compiler.capture.control.choices import narrowed, with_certain
from sampan.compiler.capture.protocols.operations.arithmetic import (
    binary,
    compare,
    contains,
    identical,
    truth,
    unary,
)
from sampan.compiler.capture.protocols.operations.items import (
    about_to_change,
    as_mapping,
    get_item,
    length,
    set_item,
)
from sampan.compiler.capture.protocols.operations.iteration import indexed, iterate
from sampan.compiler.capture.protocols.operations.text import concatenate, late_text
