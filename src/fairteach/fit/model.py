"""A taught model: from a user's rows to decisions and probabilities, and which rows are refused.

An image or a text is a kind of column. A frozen embedder turns it into numbers in `Inputs`, so that
nothing further on asks what it was given.
"""

import warnings
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from fairteach.data.columns import OTHER, Columns, FeatureEncoder, Numbers, is_other
from fairteach.data.frames import as_frame, has_index
from fairteach.data.images import holds_images
from fairteach.data.reading import NewRows, Reading, path_of
from fairteach.data.selection import (
    UNKNOWN,
    Attribute,
    groups_of,
    joint_names,
    parts_of,
    split_name,
)
from fairteach.data.settings import Dialect, dialect_of
from fairteach.data.spelling import plain
from fairteach.data.typer import RawTable
from fairteach.embeddings.embedder import EmbeddedColumn
from fairteach.errors import InputError, ShiftWarning
from fairteach.fit import guard, monitoring, reasons
from fairteach.fit.calibration import GivenScore, Monotone, log_odds
from fairteach.fit.monitoring import TrainingSummary
from fairteach.fit.one_row import RowEncoder
from fairteach.fit.priced import PricedRule
from fairteach.fit.scorecard import Scorecard
from fairteach.fit.students import Scorer
from fairteach.metrics.kinds import LabelKind
from fairteach.metrics.labels import BINARY, TwoClasses


@dataclass(frozen=True)
class Inputs:
    """All that a model must know to read new rows as its training rows were read."""

    reading: Reading = field(default_factory=Reading)
    groups: list[str] = field(default_factory=list)
    """The columns or comparisons that give a row's group."""
    compared: dict[str, list[str]] = field(default_factory=dict)
    """The known values of a column that a comparison such as `sex=female` makes groups of."""
    embedded: dict[str, EmbeddedColumn] = field(default_factory=dict)
    """The columns of images or texts."""

    def column_of(self, feature: str) -> str:
        """Name the user's column that a feature comes from."""
        stem = feature.rpartition("[")[0]
        return stem if stem in self.embedded else feature

    def known_values(self, column: str) -> list[str] | None:
        """Give the entry of `compared` for a column, by its name in any case."""
        by_name = {plain(name): values for name, values in self.compared.items()}
        return by_name.get(plain(column))

    def open(self, rows: Any, dialect: Dialect, features: Iterable[str]) -> NewRows:
        """Open a frame, a file or a folder of images, which must give these features."""
        path = path_of(rows)
        takes_images = any(each.content == "image" for each in self.embedded.values())
        if path is None or path.exists():
            are_images = path is not None and holds_images(path)
            if are_images and not takes_images:
                raise InputError("The model learnt from a table, and takes no images.")
            if takes_images and not are_images:
                what = path.name if path else "a table"
                raise InputError(
                    f"The model takes an image, or a folder or zip file, and not {what}."
                )
        return self.reading.read(rows, dialect, needed=set(map(self.column_of, features)))

    def features(self, raw: RawTable, names: Iterable[str]) -> pd.DataFrame:
        """Read these features. An embedded column gives all of its own."""
        columns = dict.fromkeys(map(self.column_of, names))
        parts = [raw.features(name for name in columns if name not in self.embedded)]
        for name, embedded in self.embedded.items():
            if name in columns:
                parts.append(embedded.features(raw, name))
        return pd.concat(parts, axis=1)

    def group(self, raw: RawTable) -> pd.Series:
        """Name each row's group. Under `sex=female`, a new value in `sex` is no group either."""
        group = joint_names(groups_of(raw, self.groups, new_rows=True))
        for name, known in self.compared.items():
            group = group.mask(is_other(raw.text(name), known), OTHER)
        return group


class Scored(NamedTuple):
    """New rows, with what a model made of each, and what it has to say about them."""

    table: RawTable
    score: np.ndarray
    """What the kind of label decides on. Of two classes, above 0.5 predicts 1."""
    probability: np.ndarray | None
    """That of 1, or of each of many classes."""
    notes: list[str]
    matrix: np.ndarray | None = None
    """The rows as a `Model` encodes them. A network of the pipeline has none."""


@dataclass(frozen=True, repr=False)
class Model:
    """A taught model, as `fairteach.teach` makes it and `fairteach.load` opens it.

    Its methods take rows in any form that `teach` takes: a frame, a file, or a folder of images.
    They are read as the training rows were, with their columns in any order and case. Columns that
    the model does not use are ignored. Keywords such as `sep` and `sheet` are for reading a file.
    Every row gets a result, in order. Rows in which a column has become largely unknown,
    unreadable or missing are refused, and single odd values get one warning in all. So does a batch
    whose share of each decision is far from that in training.

    Attributes
    ----------
    task : {"binary", "multiclass", "regression"}
        The kind of label.
    classes : ndarray
        What `predict` gives: 0 and 1, the label's many classes, or a saved `GFTClassifier`'s
        `classes_`. A number has none.
    label : str or None
        What the second of two classes stands for, such as `y=yes`. Otherwise, the label's name.
    groups : list of str
        The names of the constrained groups.
    rule : DataFrame
        A linear model as a scorecard: the `points` of each `column` in its own units, and each
        group's cut-off. A row whose points exceed its cut-off gets the second of `classes`. Trees
        and models of images, texts, many classes or a number have none, and raise an `InputError`.
    """

    columns: Columns
    encoder: FeatureEncoder
    student: Scorer
    """It takes the favourable label as its 1."""
    others: list[str] = field(default_factory=list)
    """Groups that are known and not constrained. They are scored between the others."""
    kind: LabelKind = BINARY
    given: GivenScore | None = None
    """The column that holds another model's score, if this one mends that."""
    calibration: Monotone | None = None
    """From the student's log-odds to the true ones. A stored model of format 1 has none."""
    inputs: Inputs = field(default_factory=Inputs)
    label: str | None = None
    training: TrainingSummary | None = None
    """Models of formats 1 and 2, and the pipeline's students, have none."""

    def __repr__(self) -> str:
        columns = set(map(self.inputs.column_of, self.columns.used))
        return f"<Model of {self.label!r}, from {len(columns)} column(s), for groups {self.groups}>"

    @property
    def task(self) -> str:
        """The kind of label."""
        return self.kind.task

    @property
    def two_classes(self) -> TwoClasses:
        """The kind of label, for what needs two classes: a rule, and reasons."""
        if not isinstance(self.kind, TwoClasses):
            raise InputError(
                "A rule to export, and reasons, are for a label of two classes. This model's task "
                f"is {self.task}."
            )
        return self.kind

    @property
    def classes(self) -> np.ndarray:
        """The labels, in the order of the columns of `predict_proba`."""
        return np.asarray(self.kind.classes)

    @property
    def groups(self) -> list[str]:
        """The names of the constrained groups."""
        return list(self.encoder.groups)

    @property
    def rule(self) -> pd.DataFrame:
        """The model as a scorecard, if it is a linear rule on columns or on a given score."""
        return Scorecard.of(self).to_frame()

    @property
    def sources(self) -> list[str]:
        """The user's column behind each of the student's, but for the groups' flags."""
        used = self.columns.used
        flags = {use.flag: name for name, use in used.items() if isinstance(use, Numbers)}
        return [self.inputs.column_of(flags.get(name, name)) for name, _ in self.encoder.layout]

    @property
    def attributes(self) -> list[Attribute]:
        """The columns or comparisons that give a row's group, if the student sees it."""
        if not self.encoder.sees_group:
            return []
        names = zip(*map(self.parts_of_group, self.groups), strict=True)
        return list(map(Attribute.of, self.inputs.groups, names))

    @property
    def average_row(self) -> np.ndarray:
        """The mean of the encoded training rows. If it is not stored, categories weigh alike."""
        if self.training:
            return np.array(self.training.means)
        sizes = [len(known) for known in self.encoder.categories.values()]
        if self.encoder.sees_group:
            sizes.append(len(self.groups))
        shares = [np.full(size, 1 / size) for size in sizes]
        return np.concatenate([np.zeros(len(self.encoder.mean)), *shares])

    def predict(self, rows: Any, **reading: Any) -> np.ndarray:
        """Decide on each row: one of `classes`, or a number."""
        _, scores = self._scores_of(rows, reading)
        return self.kind.named(self.kind.decide_scores(scores))

    def predict_proba(self, rows: Any, **reading: Any) -> np.ndarray:
        """Give each row's calibrated probability of each of `classes`, as [row, class].

        The decision need not be the likeliest class, since the limits and the costs move it.
        """
        return self.probabilities(*self._scores_of(rows, reading))

    def decision_function(self, rows: Any, **reading: Any) -> np.ndarray:
        """Give each row's score as log-odds. Above 0, the decision is the second of `classes`.

        Many classes have a score by [row, class], of which the largest is the decision.
        """
        _, scores = self._scores_of(rows, reading)
        return log_odds(scores) if isinstance(self.kind, TwoClasses) else scores

    def probabilities(self, matrix: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Give the probabilities by [row, class] of rows that have been encoded and scored."""
        if isinstance(self.student, PricedRule):
            if not self.student.has_classes:
                raise InputError("The model predicts a number, and so has no probabilities.")
            return self.student.probabilities(matrix)
        probability = self.probability(scores)
        if probability is None:
            raise InputError(
                "This model was stored with no calibration, so it gives no probability. Use "
                "decision_function, or teach it again."
            )
        return self.two_classes.by_class(probability)

    def explain(self, rows: Any, **reading: Any) -> pd.DataFrame:
        """Give the part that each of your columns has in each row's `decision_function`.

        A part is in log-odds, against the average training row, and a row's parts add up. The
        column `(group)` has all that the group changes, if the model sees it, and `(base)` is the
        same in every row. An image or a text is one column. A pandas index is kept.
        """
        raw, features, group = self.read(rows, dialect_of(**reading))
        self.warn_about(raw, features, group)
        parts = self.parts(features, group)
        return parts.set_axis(as_frame(rows).index) if has_index(rows) else parts

    def parts(self, features: pd.DataFrame, group: pd.Series | None) -> pd.DataFrame:
        """Explain rows that have been read."""
        return reasons.explain(self, self.matrix(features, group))

    def score_rows(self, rows: Any, dialect: Dialect) -> Scored:
        """Read, check and score rows, and note what is odd in them."""
        raw, features, group = self.read(rows, dialect)
        notes = self.check(raw, features, group)
        matrix = self.matrix(features, group)
        score = self.matrix_scores(matrix)
        has_many = self.task == "multiclass"
        probability = self.probabilities(matrix, score) if has_many else self.probability(score)
        return Scored(raw, score, probability, notes, matrix)

    def read(
        self, rows: Any, dialect: Dialect, *, without: Collection[str] = ()
    ) -> tuple[NewRows, pd.DataFrame, pd.Series | None]:
        """Open rows, and give their features and, if the student sees it, their group.

        `without` names features that the rows do not have, and that the caller will add.
        """
        names = [name for name in self.columns.used if name not in without]
        raw = self.inputs.open(rows, dialect, names)
        features = self.inputs.features(raw, names)
        return raw, features, self.inputs.group(raw) if self.encoder.sees_group else None

    def knowing(self, group: pd.Series) -> Self:
        """Make these groups known, so that one whose rows were all held out is not odd."""
        return replace(self, others=sorted(set(group.unique()) - set(self.encoder.groups)))

    def remembering(
        self,
        features: pd.DataFrame,
        group: pd.Series | None,
        learnt: np.ndarray,
        unseen: np.ndarray | None = None,
    ) -> Self:
        """Summarise the rows of the user's data. `learnt` marks those that taught the model.

        `unseen` are the predictions of fits that had not seen the rows.
        """
        summary = TrainingSummary.of(self, features, group, learnt, unseen)
        return replace(self, training=summary)

    def matrix(self, features: pd.DataFrame, group: pd.Series | None) -> np.ndarray:
        """Encode rows for the student. `group` is None if it does not see the group."""
        codes = np.full(len(features), -1) if group is None else self._codes(group)
        if self.given:
            features = self.given.apply(features, if_missing=self.encoder.mean[self.given.column])
        return self.encoder.matrix(self.columns.apply(features), codes)

    def scores(self, features: pd.DataFrame, group: pd.Series | None) -> np.ndarray:
        """Score rows that have been read. A score above 0.5 predicts 1."""
        return self.matrix_scores(self.matrix(features, group))

    def matrix_scores(self, matrix: np.ndarray) -> np.ndarray:
        """Score rows that have been encoded. All models of one fit encode alike."""
        scores = self.student.scores(matrix)
        if not isinstance(self.kind, TwoClasses):
            return scores
        n_groups = len(self.encoder.groups)
        if self.encoder.sees_group:
            # Trees need not score a row between the groups just because its flags are.
            has_no_group = matrix[:, -n_groups:].max(axis=1) < 1
            if has_no_group.any():
                lowest, highest = self._range_over_groups(matrix[has_no_group])
                scores[has_no_group] = scores[has_no_group].clip(lowest, highest)
        return self.kind.orient(scores)

    def probability(self, scores: np.ndarray) -> np.ndarray | None:
        """Give the share of label 1 among rows with each of these scores, if it is calibrated."""
        if self.calibration is None:
            return None
        logits = log_odds(self.two_classes.orient(scores))
        return self.two_classes.orient(expit(self.calibration(logits)))

    def check(self, raw: NewRows, features: pd.DataFrame, group: pd.Series | None) -> list[str]:
        """Refuse rows that are not like the training rows, or give at most one line on odd values.

        Values that are missing or rare as they were in training are not odd.
        """
        odd = [each for each in guard.odd_cells(self, raw, features, group) if len(each.cells)]
        guard.require_like_training(odd)
        clauses = [str(each) for each in odd if each.is_news]
        clauses += guard.far_values(self, features)
        if not clauses:
            return []
        return [f"Odd values, in rows that are scored: {guard.in_one_line(clauses)}"]

    def out_of_range(self, features: pd.DataFrame) -> list[str]:
        """Give at most one line on the numbers that are far outside the training range."""
        clauses = guard.far_values(self, features)
        return [guard.in_one_line(clauses)] if clauses else []

    def warn_about(self, raw: NewRows, features: pd.DataFrame, group: pd.Series | None) -> None:
        """Check rows for a caller in Python, who gets the line on odd values as a warning."""
        for message in self.check(raw, features, group):
            warnings.warn(message, stacklevel=4)

    def parts_of_group(self, name: str) -> tuple[str, ...]:
        """Split a group's name into a part for each of `attributes`."""
        return split_name(name) if len(self.inputs.groups) > 1 else (name,)

    def code_of(self, name: str) -> int | None:
        """Give a group's position among the constrained ones, -1 for another, and None if new."""
        by_name, by_meaning = self._known_groups
        return by_name[name] if name in by_name else by_meaning.get(parts_of(name))

    @cached_property
    def _known_groups(self) -> tuple[dict[str, int], dict[tuple[str, ...], int]]:
        by_name = dict.fromkeys([*self.others, UNKNOWN], -1)
        by_name |= {name: code for code, name in enumerate(self.encoder.groups)}
        return by_name, {parts_of(name): code for name, code in by_name.items()}

    @cached_property
    def _row_encoder(self) -> RowEncoder:
        return RowEncoder(self)

    def _scores_of(self, rows: Any, reading: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """Encode and score rows for a caller in Python, who gets the notes as warnings."""
        matrix = None if reading else self._row_encoder.encode(rows)
        if matrix is not None:
            return matrix, self.matrix_scores(matrix)
        scored = self.score_rows(rows, dialect_of(**reading))
        for message in scored.notes:
            warnings.warn(message, stacklevel=3)
        assert scored.matrix is not None
        for message in monitoring.shift(self, scored.matrix, scored.score):
            warnings.warn(message, ShiftWarning, stacklevel=3)
        return scored.matrix, scored.score

    def _range_over_groups(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the student's lowest and highest score for each row, in any constrained group."""
        matrix = matrix.copy()
        scores = []
        for flags in np.eye(len(self.encoder.groups)):
            matrix[:, -len(flags) :] = flags
            scores.append(self.student.scores(matrix))
        return np.min(scores, axis=0), np.max(scores, axis=0)

    def _codes(self, group: pd.Series) -> np.ndarray:
        """Give each row's position among the constrained groups, or -1 if it is in none."""
        positions, names = pd.factorize(group)
        codes = [-1 if code is None else code for code in map(self.code_of, names)]
        return np.array(codes, int)[positions]
