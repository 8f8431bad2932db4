"""Starts tracers: on the APIs of a YAML list, or on all that `sampan trace record` follows."""

import os
import sys
from types import ModuleType

from sampan.api_tracer.catalog import recordable_names
from sampan.api_tracer.hooks import Tracer, active_tracers


def start_api_tracer(
    api_path: str | os.PathLike[str], save_config_path: str | os.PathLike[str]
) -> Tracer:
    """Append a line to `save_config_path` for each call of the APIs that `api_path` lists.

    `api_path` is a YAML file with names such as `paddle.add` or `paddle.Tensor.reshape` under
    `apis:`. A name that cannot be traced is reported on stderr, and the rest are traced.
    The result can be stopped, and is a context manager.
    """
    apis = _read_api_list(api_path)
    if os.path.exists(save_config_path) and os.path.samefile(api_path, save_config_path):
        raise ValueError(f"{api_path} is the API list; the trace needs a file of its own")
    tracer = Tracer(sys.modules["sampan"], apis, save_config_path)
    for api, reason in tracer.skipped.items():
        print(f"api_tracer: {api_path}: {api!r} is not traced: {reason}", file=sys.stderr)
    return tracer


def stop_api_tracer() -> None:
    """Stop every running tracer and put the original APIs back."""
    for tracer in active_tracers[::-1]:
        tracer.stop()


def trace_everything(paddle: ModuleType, path: str | os.PathLike[str]) -> Tracer:
    """Trace all tensor APIs and constructors of `paddle`, which is Sampan or Paddle itself."""
    return Tracer(paddle, list(recordable_names(paddle)), path)


def _read_api_list(path: str | os.PathLike[str]) -> list[str]:
    import yaml

    with open(path, "rb") as file:
        try:
            document = yaml.safe_load(file)
        except yaml.YAMLError as error:
            raise ValueError(f"{path} is not valid YAML: {error}") from None
    apis = document.get("apis") if isinstance(document, dict) else None
    if not isinstance(apis, list):
        raise ValueError(
            f"{path} must have a list of names under `apis:`, as in `apis: [paddle.add]`"
        )
    for number, api in enumerate(apis, 1):
        if isinstance(api, list | dict):
            raise ValueError(f"{path}: item {number} of `apis:` must be a name, not a collection")
    return [str(api).strip() for api in apis if api is not None]
