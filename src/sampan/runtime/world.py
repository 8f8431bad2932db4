"""This process's place among those that train together. Sampan runs as a world of one."""


def rank() -> int:
    """Return the position of this process."""
    return 0


def size() -> int:
    """Return the number of processes."""
    return 1
