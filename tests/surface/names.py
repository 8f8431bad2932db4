"""The public names of Paddle's modules and their parameters, read alike on Paddle and on Sampan.

Run this file with an interpreter that has Paddle 3.3.1 to record `paddle.txt` again.
"""

import functools
import inspect
from pathlib import Path

RECORDED = Path(__file__).with_name("paddle.txt")
MODULES = """
    paddle paddle.Tensor paddle.nn paddle.nn.functional paddle.nn.initializer paddle.nn.utils
    paddle.linalg paddle.fft paddle.signal paddle.vision.ops paddle.vision.transforms paddle.metric
    paddle.optimizer paddle.optimizer.lr paddle.regularizer paddle.autograd paddle.amp paddle.io
""".split()
MISSING = object()


def find(paddle, name):
    """The object of a full name. A placeholder counts as missing."""
    parts = name.split(".")[1:]
    found = functools.reduce(lambda owner, part: getattr(owner, part, MISSING), parts, paddle)
    return MISSING if getattr(found, "is_placeholder", False) else found


def _spelled(parameter):
    default = parameter.default
    stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
    if default is parameter.empty:
        return stars + parameter.name
    if isinstance(default, (list, tuple)):
        default = tuple(default)
    if isinstance(default, float) and default.is_integer():
        default = int(default)
    text = repr(default).replace(" ", "")
    plain = isinstance(default, (type(None), int, float, str, tuple)) and "<" not in text
    return f"{parameter.name}={text if plain else '...'}"


def parameters(value):
    """Each parameter as `name=default`, with `*` before those that need a keyword, or None."""
    try:
        listed = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return None
    spelled = []
    for parameter in listed:
        if parameter.kind is parameter.KEYWORD_ONLY and not any(s[0] == "*" for s in spelled):
            spelled.append("*")
        spelled.append(_spelled(parameter))
    return spelled


@functools.cache
def recorded():
    """Paddle's parameters for each full name; None where it has no signature."""
    rows = (line.partition(" ") for line in RECORDED.read_text().splitlines())
    return {name: rest[1:-1].split() if rest else None for name, _, rest in rows}


def _record(paddle):
    for module_name in MODULES:
        module = find(paddle, module_name)
        public = getattr(module, "__all__", None) or [n for n in dir(module) if n[0] != "_"]
        for name in sorted({f"{module_name}.{name}" for name in public}):
            if (value := find(paddle, name)) is not MISSING:
                listed = parameters(value)
                yield f"{name}\n" if listed is None else f"{name} ({' '.join(listed)})\n"


if __name__ == "__main__":
    import paddle

    RECORDED.write_text("".join(_record(paddle)))
