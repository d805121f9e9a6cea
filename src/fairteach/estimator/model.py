"""A taught model: from a user's columns and groups to scores."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from fairteach.data.tabular.columns import Columns
from fairteach.data.tabular.encoder import FeatureEncoder
from fairteach.data.tabular.groups import UNKNOWN
from fairteach.data.tabular.raw_table import plain
from fairteach.errors import InputError
from fairteach.teaching.students.interface import Scorer


@dataclass(frozen=True)
class Model:
    columns: Columns
    encoder: FeatureEncoder
    student: Scorer
    others: list[str]
    """Groups that are known and not constrained. The student sees no flag for them."""

    def knowing(self, group: pd.Series) -> Self:
        """A group so small that all of its rows were held out is known too."""
        return replace(self, others=sorted(set(group.unique()) - set(self.encoder.groups)))

    def matrix(self, features: pd.DataFrame, group: pd.Series | None) -> np.ndarray:
        codes = np.full(len(features), -1) if group is None else self._codes(group)
        return self.encoder.matrix(self.columns.apply(features), codes)

    def scores(self, features: pd.DataFrame, group: pd.Series | None) -> np.ndarray:
        """A score above 0.5 predicts 1. `group` is None if the student does not see it."""
        return self.student.scores(self.matrix(features, group))

    def _codes(self, group: pd.Series) -> np.ndarray:
        exact = dict.fromkeys([*self.others, UNKNOWN], -1)
        exact |= {name: code for code, name in enumerate(self.encoder.groups)}
        known = {plain(name): code for name, code in exact.items()}
        positions, names = pd.factorize(group)
        if new := [name for name in names if plain(name) not in known]:
            raise InputError(
                f"The group `{new[0]}` was not seen in training. The model knows: "
                f"{', '.join([*self.encoder.groups, *self.others])}."
            )
        return np.array([exact.get(name, known[plain(name)]) for name in names])[positions]
