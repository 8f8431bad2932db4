"""What a process is in its job. There are no parameter servers, so each is a worker."""

from typing import Any


class Role:
    """The parts that Paddle's processes can play."""

    WORKER, SERVER, HETER_WORKER, ALL, COORDINATOR = range(1, 6)


class PaddleCloudRoleMaker:
    """Takes the rank from the launcher, as `fleet.init` does without a role maker."""

    def __init__(self, is_collective: bool = False, **kwargs: Any) -> None:
        if kwargs:
            raise NotImplementedError(
                f"PaddleCloudRoleMaker: {list(kwargs)} are options for parameter servers, "
                "and Sampan's fleet has data parallelism only"
            )
        self._is_collective = is_collective
