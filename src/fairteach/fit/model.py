"""A taught model: from a user's rows to decisions and probabilities."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from fairteach.data.columns import OTHER, Columns, FeatureEncoder, Numbers, as_categories
from fairteach.data.selection import UNKNOWN, parts_of
from fairteach.data.settings import Dialect, dialect_of
from fairteach.data.typer import RawTable
from fairteach.errors import InputError
from fairteach.fit.calibration import GivenScore, Monotone, log_odds
from fairteach.fit.cautions import unread_cells
from fairteach.fit.inputs import Inputs
from fairteach.fit.students import Scorer
from fairteach.metrics.labels import BINARY, LabelKind

FAR = 3  # standard deviations beyond the least or the greatest training value


class Scored(NamedTuple):
    """New rows, with what a model made of each, and what it has to say about them."""

    table: RawTable
    score: np.ndarray
    """Above 0.5, it predicts 1."""
    probability: np.ndarray | None
    notes: list[str]


@dataclass(frozen=True, repr=False)
class Model:
    """A taught model, as `fairteach.teach` makes it and `fairteach.load` opens it.

    Its methods take rows in any form that `teach` takes: a frame, a file, or a folder of images.
    They are read as the training rows were, with their columns in any order and case. Columns that
    the model does not use are ignored. Keywords such as `sep` and `sheet` are for reading a file.

    Attributes
    ----------
    classes : ndarray of shape (2,)
        What `predict` gives: 0 and 1, or for a saved `GFTClassifier`, its `classes_`.
    label : str or None
        What the second class stands for, such as `y=yes`.
    groups : list of str
        The names of the constrained groups.
    """

    columns: Columns
    encoder: FeatureEncoder
    student: Scorer
    """It takes the favourable label as its 1."""
    others: list[str] = field(default_factory=list)
    """Groups that are known and not constrained. The student sees no flag for them."""
    kind: LabelKind = BINARY
    given: GivenScore | None = None
    """The column that holds another model's score, if this one mends that."""
    calibration: Monotone | None = None
    """From the student's log-odds to the true ones. A stored model of format 1 has none."""
    inputs: Inputs = field(default_factory=Inputs)
    label: str | None = None

    def __repr__(self) -> str:
        columns = set(map(self.inputs.column_of, self.columns.used))
        return f"<Model of {self.label!r}, from {len(columns)} column(s), for groups {self.groups}>"

    @property
    def classes(self) -> np.ndarray:
        """The labels, in the order of the columns of `predict_proba`."""
        return np.asarray(self.kind.classes)

    @property
    def groups(self) -> list[str]:
        """The names of the constrained groups."""
        return list(self.encoder.groups)

    def predict(self, rows: Any, **reading: Any) -> np.ndarray:
        """Decide on each row: one of `classes`."""
        return self.kind.named(self.kind.decide_scores(self._scores_of(rows, reading)))

    def predict_proba(self, rows: Any, **reading: Any) -> np.ndarray:
        """Give each row's calibrated probability of each of `classes`, as [row, class].

        The decision is not a cut at one half of it, since the limits and the costs move the cut.
        """
        probability = self.probability(self._scores_of(rows, reading))
        if probability is None:
            raise InputError(
                "This model was stored with no calibration, so it gives no probability. Use "
                "decision_function, or teach it again."
            )
        return self.kind.by_class(probability)

    def decision_function(self, rows: Any, **reading: Any) -> np.ndarray:
        """Give each row's score as log-odds. Above 0, the decision is the second of `classes`."""
        return log_odds(self._scores_of(rows, reading))

    def score_rows(self, rows: Any, dialect: Dialect) -> Scored:
        """Score rows for `fairteach predict`, which also shows the notes."""
        raw, features, group = self.read(rows, dialect)
        score = self.scores(features, group)
        notes = []
        for name, use in self.columns.used.items():
            if isinstance(use, Numbers):
                continue
            n_rare = (as_categories(features[name], use) == OTHER).sum()
            if n_rare:
                notes.append(f"`{name}`: {n_rare:,} rows have a rare or new category.")
        notes += [f"Warning: {warning}" for warning in self.out_of_range(features)]
        if self.label:
            notes.append(
                f"The prediction 1 stands for `{self.label}`. The model was taught with "
                f"{self.kind.favourable} as the favourable outcome."
            )
        return Scored(raw, score, self.probability(score), notes)

    def read(
        self, rows: Any, dialect: Dialect, *, without: str | None = None
    ) -> tuple[RawTable, pd.DataFrame, pd.Series | None]:
        """Open rows, and give their features and, if the student sees it, their group.

        `without` names a feature that the rows do not have, and that the caller will add.
        """
        names = [name for name in self.columns.used if name != without]
        raw = self.inputs.open(rows, dialect, names)
        features = self.inputs.features(raw, names)
        return raw, features, self.inputs.group(raw) if self.encoder.sees_group else None

    def knowing(self, group: pd.Series) -> Self:
        """Make these groups known, so that one whose rows were all held out is not refused."""
        return replace(self, others=sorted(set(group.unique()) - set(self.encoder.groups)))

    def matrix(self, features: pd.DataFrame, group: pd.Series | None) -> np.ndarray:
        """Encode rows for the student. `group` is None if it does not see the group."""
        codes = np.full(len(features), -1) if group is None else self._codes(group)
        if self.given:
            features = self.given.apply(features)
        return self.encoder.matrix(self.columns.apply(features), codes)

    def scores(self, features: pd.DataFrame, group: pd.Series | None) -> np.ndarray:
        """Score rows that have been read. A score above 0.5 predicts 1."""
        return self.matrix_scores(self.matrix(features, group))

    def matrix_scores(self, matrix: np.ndarray) -> np.ndarray:
        """Score rows that have been encoded. All models of one fit encode alike."""
        return self.kind.orient(self.student.scores(matrix))

    def probability(self, scores: np.ndarray) -> np.ndarray | None:
        """Give the share of label 1 among rows with each of these scores, if it is calibrated."""
        if self.calibration is None:
            return None
        logits = log_odds(self.kind.orient(scores))
        return self.kind.orient(expit(self.calibration(logits)))

    def out_of_range(self, features: pd.DataFrame) -> list[str]:
        """Give a warning for each column with numbers far outside the training range."""
        messages = []
        for name, use in self.columns.used.items():
            is_embedded = self.inputs.column_of(name) != name
            if not isinstance(use, Numbers) or use.span is None or is_embedded:
                continue
            low, high = use.span
            margin = FAR * self.encoder.scale[name]
            values = features[name]
            far = values[(values < low - margin) | (values > high + margin)]
            if len(far):
                messages.append(
                    f"In {len(far):,} of {len(values):,} rows, `{name}` is far outside the "
                    f"training range of {use.shown(low)} to {use.shown(high)}, as is "
                    f"{use.shown(far.iloc[0])}. Check its unit: the model has seen nothing like it."
                )
        return messages

    def warn_about(self, raw: RawTable, features: pd.DataFrame) -> None:
        """Warn a caller in Python of cells that were not read, and of numbers out of range."""
        for message in [*unread_cells(raw), *self.out_of_range(features)]:
            warnings.warn(message, stacklevel=4)

    def _scores_of(self, rows: Any, reading: dict[str, Any]) -> np.ndarray:
        raw, features, group = self.read(rows, dialect_of(**reading))
        self.warn_about(raw, features)
        return self.scores(features, group)

    def _codes(self, group: pd.Series) -> np.ndarray:
        """Give each row's position among the constrained groups, or -1 in another known one."""
        by_name = dict.fromkeys([*self.others, UNKNOWN], -1)
        by_name |= {name: code for code, name in enumerate(self.encoder.groups)}
        by_meaning = {parts_of(name): code for name, code in by_name.items()}
        positions, names = pd.factorize(group)
        codes = []
        for name in names:
            if parts_of(name) not in by_meaning:
                raise InputError(
                    f"The group `{name}` was not seen in training. The model knows: "
                    f"{', '.join([*self.encoder.groups, *self.others])}."
                )
            codes.append(by_name.get(name, by_meaning[parts_of(name)]))
        return np.array(codes, int)[positions]
