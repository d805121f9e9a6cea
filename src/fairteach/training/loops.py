"""How a long loop lets its caller show progress, save it and resume it."""

from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np

Arrays = dict[str, np.ndarray]


class Resumable(Protocol):
    """A loop's state between two rounds. Each round seeds its own random draws."""

    def state(self) -> Arrays: ...

    def restore(self, state: Arrays) -> None: ...


Checkpointer = Callable[[int, Resumable], Iterable[int]]
"""Given the number of rounds and the loop's state, yields the rounds that remain."""


def no_checkpoints(total: int, loop: Resumable) -> Iterable[int]:
    return range(total)
