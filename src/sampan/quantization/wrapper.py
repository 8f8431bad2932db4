"""Puts an observer beside a layer that has no quantised form."""

from typing import Any

from sampan.nn import Layer


class ObserveWrapper(Layer):
    """Passes the first input of a layer through an observer, or else its result."""

    def __init__(self, observer: Layer, observed: Layer, observe_input: bool = True) -> None:
        super().__init__()
        self._observer, self._observed, self._observe_input = observer, observed, observe_input

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self._observe_input:
            return self._observed(self._observer(inputs[0]), *inputs[1:], **kwargs)
        return self._observer(self._observed(*inputs, **kwargs))
