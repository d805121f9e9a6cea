"""A taught model: from a user's columns and groups to scores."""

import csv
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit

from fairteach.data.tabular.columns import Columns, Numbers, meaning
from fairteach.data.tabular.encoder import FeatureEncoder
from fairteach.data.tabular.groups import UNKNOWN
from fairteach.errors import InputError
from fairteach.estimator.scales import GivenScore, Monotone, log_odds
from fairteach.teaching.students.interface import Scorer

FAR = 3  # standard deviations beyond the least or the greatest training value


@dataclass(frozen=True)
class Model:
    columns: Columns
    encoder: FeatureEncoder
    student: Scorer
    others: list[str]
    """Groups that are known and not constrained. The student sees no flag for them."""
    favourable: int = 1
    """The label that the student learnt as its positive one."""
    given: GivenScore | None = None
    """The column that holds another model's score, if this one mends that."""
    calibration: Monotone | None = None
    """From the student's log-odds to the true ones. A stored model of format 1 has none."""

    def knowing(self, group: pd.Series) -> Self:
        """A group so small that all of its rows were held out is known too."""
        return replace(self, others=sorted(set(group.unique()) - set(self.encoder.groups)))

    def matrix(self, features: pd.DataFrame, group: pd.Series | None) -> np.ndarray:
        codes = np.full(len(features), -1) if group is None else self._codes(group)
        if self.given:
            features = self.given.apply(features)
        return self.encoder.matrix(self.columns.apply(features), codes)

    def scores(self, features: pd.DataFrame, group: pd.Series | None) -> np.ndarray:
        """A score above 0.5 predicts 1. `group` is None if the student does not see it."""
        scores = self.student.scores(self.matrix(features, group))
        return scores if self.favourable else 1 - scores

    def probability(self, scores: np.ndarray) -> np.ndarray | None:
        """The share of label 1 among rows with each of these `scores`. None in format 1."""
        if self.calibration is None:
            return None
        found = expit(self.calibration(log_odds(scores if self.favourable else 1 - scores)))
        return found if self.favourable else 1 - found

    def out_of_range(self, features: pd.DataFrame) -> list[str]:
        """A warning for each column with numbers far outside the training range."""
        warnings = []
        for name, how in self.columns.used.items():
            if not isinstance(how, Numbers) or how.span is None:
                continue
            (low, high), values = how.span, features[name]
            margin = FAR * self.encoder.scale[name]
            far = values[(values < low - margin) | (values > high + margin)]
            if len(far):
                warnings.append(
                    f"In {len(far):,} of {len(values):,} rows, `{name}` is far outside the "
                    f"training range of {how.shown(low)} to {how.shown(high)}, as is "
                    f"{how.shown(far.iloc[0])}. Check its unit: the model has seen nothing like it."
                )
        return warnings

    def _codes(self, group: pd.Series) -> np.ndarray:
        exact = dict.fromkeys([*self.others, UNKNOWN], -1)
        exact |= {name: code for code, name in enumerate(self.encoder.groups)}
        known = {_parts(name): code for name, code in exact.items()}
        positions, names = pd.factorize(group)
        if new := [name for name in names if _parts(name) not in known]:
            raise InputError(
                f"The group `{new[0]}` was not seen in training. The model knows: "
                f"{', '.join([*self.encoder.groups, *self.others])}."
            )
        return np.array([exact.get(name, known[_parts(name)]) for name in names])[positions]


def _parts(group: str) -> tuple[str, ...]:
    """What the spellings of a group, or of an intersection, share."""
    return tuple(map(meaning, next(csv.reader([" ".join(group.split())]), [])))
