"""What one capture learns for the later captures of the same code."""

import dataclasses
from typing import Any


@dataclasses.dataclass
class History:
    """What earlier captures of the same code saw, by the label of its source."""

    last: dict[tuple[str, Any], Any] = dataclasses.field(default_factory=dict)
    varying: set[tuple[str, Any]] = dataclasses.field(default_factory=set)
    # Inputs that the code turns into leaves that need a gradient.
    woken: set[str] = dataclasses.field(default_factory=set)
    # The code writes to memory that several inputs share, so views enter through their bases.
    through_bases: bool = False
    # The lines that apply a custom gradient whose rule has effects, or raises.
    effectful_rules: set[Any] = dataclasses.field(default_factory=set)

    def varies(self, label: str, part: Any, value: Any) -> bool:
        """Note a value, and return whether it has ever differed from the one before."""
        if self.last.setdefault((label, part), value) != value:
            self.varying.add((label, part))
        return (label, part) in self.varying
