import pytest

from sampan import static
from sampan.pir_utils import IrGuard
from sampan.utils import unique_name


@pytest.fixture
def main():
    """Static mode, with programs, names and a scope of the test's own."""
    programs = static.Program(), static.Program()
    with IrGuard(), static.program_guard(*programs), unique_name.guard():
        with static.scope_guard(static.Scope()):
            yield programs[0]
