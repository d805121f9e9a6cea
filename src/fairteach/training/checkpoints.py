"""Checkpoints and progress lines for a long training loop.

A loop takes its rounds from a `Checkpointer`, and so needs to know nothing of files. This module
imports no torch, because every job of the pipeline loads it.
"""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from fairteach.data.storage import Arrays, DamagedError, read_model, write_model

REPORT_SECONDS = 3  # the least time between two progress lines
log = logging.getLogger(__name__)


class Resumable(Protocol):
    """A loop whose state can be saved between two rounds. Each round seeds its own draws."""

    def state(self) -> Arrays:
        """Return all that the loop needs in order to go on."""

    def restore(self, state: Arrays) -> None:
        """Go on from what `state` returned."""


Checkpointer = Callable[[int, Resumable], Iterable[int]]
"""Given the number of rounds and the loop's state, yields the rounds that remain."""


def no_checkpoints(total: int, loop: Resumable) -> Iterable[int]:
    """Run every round and save nothing. This is the default `Checkpointer`."""
    return range(total)


@dataclass(frozen=True)
class Checkpoint:
    """A `Checkpointer` that keeps the loop's state in a file, so that it survives a killed job."""

    path: Path
    key: str
    """A hash of the step's code, settings and inputs. A checkpoint with another is discarded."""
    seconds: float
    """The least time between two saves."""

    def __call__(self, total: int, loop: Resumable) -> Iterator[int]:
        """Yield the rounds that remain, and save the loop's state between them."""
        first = self._resume(loop)
        started = last_save = last_report = time.monotonic()
        for current in range(first, total):
            yield current
            done = current + 1
            now = time.monotonic()
            if now - last_save >= self.seconds:
                self._save(loop, done)
                last_save = now
            if current == first:  # it may have compiled something, so it says little of the rest
                started = now
                continue
            elapsed = now - started
            report_is_due = now - last_report >= max(REPORT_SECONDS, elapsed / 20)
            if report_is_due and done < total:
                seconds_left = elapsed / (current - first) * (total - done)
                log.info("%d of %d, about %.0f s left", done, total, seconds_left)
                last_report = now

    def _resume(self, loop: Resumable) -> int:
        """Restore the loop from a usable checkpoint, and return how many rounds are done."""
        if not self.path.exists():
            return 0
        try:
            state, details = read_model(self.path)
        except DamagedError:
            log.warning("discarding a damaged checkpoint")
            return 0
        if details["key"] != self.key:
            log.warning("discarding a checkpoint that was made with other settings, code or data")
            return 0
        loop.restore(state)
        log.info("resuming after round %d", details["done"])
        return int(details["done"])

    def _save(self, loop: Resumable, done: int) -> None:
        """Replace the checkpoint in one step, so that a kill cannot leave half a file."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = self.path.with_suffix(".unfinished")
        write_model(unfinished, loop.state(), key=self.key, done=done)
        with unfinished.open("rb") as file:
            os.fsync(file.fileno())
        unfinished.replace(self.path)
