"""Loss scaling, which only float16 needs. As in Paddle on a CPU, the scaler is always off."""

from collections.abc import Callable
from typing import Any

from sampan.runtime.tensor import Tensor


def _setting(name: str) -> tuple[Callable[..., Any], Callable[..., None]]:
    def get(self: "GradScaler") -> Any:
        return self._settings[name]

    def put(self: "GradScaler", value: Any) -> None:
        self._settings[name] = value

    return get, put


class GradScaler:
    """Lets a loop that was written for mixed precision run unchanged, with a scale of 1."""

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 65536.0,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 2000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        self._enable, self._found_inf, self._scale = False, False, None
        self._settings = {
            "scale": 1.0,
            "incr_ratio": incr_ratio,
            "decr_ratio": decr_ratio,
            "incr_steps": incr_every_n_steps,
            "decr_steps": decr_every_n_nan_or_inf,
        }

    get_init_loss_scaling, set_init_loss_scaling = _setting("scale")
    get_incr_ratio, set_incr_ratio = _setting("incr_ratio")
    get_decr_ratio, set_decr_ratio = _setting("decr_ratio")
    get_incr_every_n_steps, set_incr_every_n_steps = _setting("incr_steps")
    get_decr_every_n_nan_or_inf, set_decr_every_n_nan_or_inf = _setting("decr_steps")

    def is_enable(self) -> bool:
        """Whether losses are scaled."""
        return False

    is_use_dynamic_loss_scaling = is_enable

    def scale(self, var: Tensor) -> Tensor:
        """Return the loss as it is."""
        return var

    def step(self, optimizer: Any) -> None:
        """Take the optimizer's step."""
        optimizer.step()

    def minimize(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """Call the optimizer's `minimize`."""
        return optimizer.minimize(*args, **kwargs)

    def unscale_(self, optimizer: Any) -> None:
        """Leave the gradients, which were never scaled."""

    def update(self) -> None:
        """Leave the scale at 1."""

    def state_dict(self) -> dict[str, Any]:
        """Return the state, which is empty while the scaler is off."""
        return {}

    def load_state_dict(self, state_dict: Any) -> None:
        """Accept the state of a run that did scale, whose weights do not depend on it."""
