"""Progress lines and checkpoints for a step's long loop.

How a long loop lets its caller show progress, save it and resume it.
"""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from safetensors import SafetensorError

from fairteach.data.storage import Arrays, read_model, write_model


class Resumable(Protocol):
    """A loop's state between two rounds. Each round seeds its own random draws."""

    def state(self) -> Arrays: ...

    def restore(self, state: Arrays) -> None: ...


Checkpointer = Callable[[int, Resumable], Iterable[int]]
"""Given the number of rounds and the loop's state, yields the rounds that remain."""


def no_checkpoints(total: int, loop: Resumable) -> Iterable[int]:
    return range(total)


REPORT_SECONDS = 3
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    """A `Checkpointer` that survive a killed process."""

    path: Path
    key: str
    """A hash of the step's code, settings and inputs. A checkpoint with another is discarded."""
    seconds: float

    def __call__(self, total: int, loop: Resumable) -> Iterator[int]:
        first = self._resume(loop)
        started = saved = reported = time.monotonic()
        for current in range(first, total):
            yield current
            done, now = current + 1, time.monotonic()
            if current == first:  # it may have compiled something, so it says little of the rest
                started = now
            if now - saved >= self.seconds:
                self._save(loop, done)
                saved = now
            if first < current < total - 1 and now - reported >= max(
                REPORT_SECONDS, (now - started) / 20
            ):
                left = (now - started) / (current - first) * (total - done)
                log.info("%d of %d, about %.0f s left", done, total, left)
                reported = now

    def _resume(self, loop: Resumable) -> int:
        if not self.path.exists():
            return 0
        try:
            state, details = read_model(self.path)
        except SafetensorError:
            log.warning("discarding a damaged checkpoint")
            return 0
        if details["key"] != self.key:
            log.warning("discarding a checkpoint that was made with other settings, code or data")
            return 0
        loop.restore(state)
        log.info("resuming after round %d", details["done"])
        return int(details["done"])

    def _save(self, loop: Resumable, done: int) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = self.path.with_suffix(".unfinished")
        write_model(unfinished, loop.state(), key=self.key, done=done)
        with unfinished.open("rb") as file:
            os.fsync(file.fileno())
        unfinished.replace(self.path)
