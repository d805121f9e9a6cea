"""What counts as a flip under each kind of label, and how many the groups' predictions imply."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from fairteach.errors import InputError
from fairteach.metrics.criteria import Task

USUAL_CHANGE = 0.1  # of the standard deviation of the predictions


class Event(NamedTuple):
    """Something that is true of more predictions in one group than in another."""

    in_higher: np.ndarray
    """Of which rows of the first it is true."""
    in_lower: np.ndarray
    floor: float
    """The least share of the moves between the two that must flip."""


@dataclass(frozen=True)
class Changes:
    """A decision flips if it becomes another, and a number if it moves by over `min_change`."""

    task: Task = "binary"
    min_change: float = 0.0

    @classmethod
    def of(cls, task: Task, predictions: np.ndarray, min_change: float | None = None) -> Self:
        """Take the user's least change, or else a round one that suits the real predictions."""
        if task != "regression":
            if min_change is not None:
                raise InputError("min_change (--min-change) is for predictions that are numbers.")
            return cls(task)
        if min_change is None:
            return cls(task, float(f"{USUAL_CHANGE * predictions.std():.0e}"))
        if not 0 <= min_change < np.inf:
            raise InputError(f"min_change (--min-change) must be 0 or more, and is {min_change}.")
        return cls(task, min_change)

    def flips(self, before: pd.Series, after: pd.Series) -> pd.Series:
        """Say which moves flip."""
        return (after - before).abs() > self.min_change

    def floors(self, moves: pd.DataFrame) -> pd.DataFrame:
        """Give each move its pair's `floor`, and the event that best tells those two groups apart.

        `hit` says whether the event is true of the real row, and `is_higher` whether it is commoner
        in that row's group. A move out of the event, or into it, is a flip.
        """
        before = moves["before"].to_numpy()
        pairs = moves.groupby(["from", "to"]).indices
        floor = np.zeros(len(moves))
        hit = np.zeros(len(moves))
        is_higher = np.zeros(len(moves), bool)
        for a, b in combinations(moves["from"].unique(), 2):
            sides = [(pairs[a, b], pairs[b, a]), (pairs[b, a], pairs[a, b])]
            events = [self._event(before[higher], before[lower]) for higher, lower in sides]
            best = np.argmax([each.in_higher.mean() - each.in_lower.mean() for each in events])
            higher, lower = sides[best]
            hit[higher], hit[lower], least = events[best]
            floor[higher] = floor[lower] = least
            is_higher[higher] = True
        return pd.DataFrame({"floor": floor, "hit": hit, "is_higher": is_higher}, moves.index)

    def _event(self, higher: np.ndarray, lower: np.ndarray) -> Event:
        if self.task == "regression":
            cuts = np.sort(lower)
            kept_below = np.searchsorted(np.sort(higher), cuts + self.min_change, "right")
            excess = np.searchsorted(cuts, cuts, "right") / len(lower) - kept_below / len(higher)
            cut = cuts[excess.argmax()]
            return Event(higher > cut + self.min_change, lower > cut, max(excess.max(), 0))
        n_classes = max(higher.max(), lower.max()) + 1
        shares = [np.bincount(each, minlength=n_classes) / len(each) for each in (higher, lower)]
        excess = shares[0] - shares[1]
        return Event(higher == excess.argmax(), lower == excess.argmax(), excess.clip(0).sum())


DECISIONS = Changes()
