"""A taught model: from a user's rows to decisions and probabilities, and which rows are refused.

An image or a text is a kind of column. A frozen embedder turns it into numbers in `Inputs`, so that
nothing further on asks what it was given.
"""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from fairteach.data.column_types import MAX_UNREADABLE
from fairteach.data.columns import OTHER, Columns, FeatureEncoder, Numbers, is_other
from fairteach.data.images import holds_images
from fairteach.data.reading import NewRows, Reading, path_of
from fairteach.data.selection import UNKNOWN, groups_of, joint_names, parts_of, source_of
from fairteach.data.settings import Dialect, dialect_of
from fairteach.data.typer import RawTable
from fairteach.embeddings.embedder import EmbeddedColumn
from fairteach.errors import InputError
from fairteach.fit.calibration import GivenScore, Monotone, log_odds
from fairteach.fit.monitoring import TrainingSummary
from fairteach.fit.students import Scorer
from fairteach.metrics.labels import BINARY, LabelKind

MAX_LOST = 0.3  # the share of a column's values that new rows may lose
MOSTLY_MISSING = 0.75  # in training. Such a column may be blank in any batch.
MIN_REFUSED = 25  # cells of a column. Fewer are odd rows, or a small batch.
FAR = 3  # standard deviations beyond the least or the greatest training value
MAX_CLAUSES = 6
REMEDIES = {
    "missing": "Fill in what is missing.",
    "unknown": "Check the file's --encoding, and that codes such as 01 are spelt as in training.",
    "off its scale": "Check the column's unit, and its marks for decimals and thousands.",
    "unreadable": "Write dates as 2024-12-31, and check --decimal and --na.",
}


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


@dataclass(frozen=True)
class OddCells:
    """The cells of one column of new rows that the model has no value for, for one reason."""

    column: str
    fault: Literal["missing", "unknown", "off its scale", "unreadable"]
    cells: pd.Series
    """As they are written, by their row's position."""
    n_rows: int
    """Of which they are a share: all rows if they are missing, and else those with a value."""
    usual: float | None
    """That share in training. None if the model is from a release that did not store it."""

    @property
    def is_large(self) -> bool:
        """Whether their share has grown by much, and by more than chance."""
        if self.usual is None or (self.fault == "missing" and self.usual >= MOSTLY_MISSING):
            return False
        # The more gaps training had, the more they tell, and the more they differ between batches.
        may_be_lost = min(MAX_LOST + 2 * self.usual, 0.95)
        growth = {
            "missing": (1 - self.usual) * may_be_lost,
            "off its scale": MAX_LOST,
            "unknown": MAX_LOST,  # in full, as training rows flatter the categories kept from them
            "unreadable": MAX_UNREADABLE,
        }
        by_chance = 4 * np.sqrt(self.usual * (1 - self.usual) / self.n_rows)
        return len(self.cells) / self.n_rows > self.usual + max(growth[self.fault], by_chance)

    def __str__(self) -> str:
        row = self.cells.index[0] + 1
        example = f"data row {row}"
        if self.fault != "missing":
            example += f" has `{self.cells.iloc[0][:60]}`"
        count = f"{len(self.cells):,} of {self.n_rows:,} rows"
        return f"`{self.column}` is {self.fault} in {count} ({example})"


def require_like_training(odd: Iterable[OddCells]) -> None:
    """Refuse new rows in which a column has largely become something else."""
    large = [each for each in odd if each.is_large and len(each.cells) >= MIN_REFUSED]
    if not large:
        return
    clauses = [f"{each}, against {each.usual:.0%} in training" for each in large]
    remedies = dict.fromkeys(REMEDIES[each.fault] for each in large)
    raise InputError(
        f"These rows are not like those that the model learnt from: {in_one_line(clauses)} "
        f"{' '.join(remedies)} If the rows really have changed, teach again."
    )


def in_one_line(clauses: list[str]) -> str:
    """Join the first few clauses into a sentence, and count the others."""
    if len(clauses) > MAX_CLAUSES:
        clauses = [*clauses[:MAX_CLAUSES], f"and {len(clauses) - MAX_CLAUSES:,} more"]
    return "; ".join(clauses) + "."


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
    Every row gets a result, in order. Rows in which a column has become largely unknown,
    unreadable or missing are refused, and single odd values get one warning in all.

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
    """Groups that are known and not constrained. They are scored between the others."""
    kind: LabelKind = BINARY
    given: GivenScore | None = None
    """The column that holds another model's score, if this one mends that."""
    calibration: Monotone | None = None
    """From the student's log-odds to the true ones. A stored model of format 1 has none."""
    inputs: Inputs = field(default_factory=Inputs)
    label: str | None = None
    training: TrainingSummary | None = None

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
        notes = self.check(raw, features, group)
        score = self.scores(features, group)
        if self.label:
            notes.append(
                f"The prediction 1 stands for `{self.label}`. The model was taught with "
                f"{self.kind.favourable} as the favourable outcome."
            )
        return Scored(raw, score, self.probability(score), notes)

    def read(
        self, rows: Any, dialect: Dialect, *, without: str | None = None
    ) -> tuple[NewRows, pd.DataFrame, pd.Series | None]:
        """Open rows, and give their features and, if the student sees it, their group.

        `without` names a feature that the rows do not have, and that the caller will add.
        """
        names = [name for name in self.columns.used if name != without]
        raw = self.inputs.open(rows, dialect, names)
        features = self.inputs.features(raw, names)
        return raw, features, self.inputs.group(raw) if self.encoder.sees_group else None

    def knowing(self, group: pd.Series) -> Self:
        """Make these groups known, so that one whose rows were all held out is not odd."""
        return replace(self, others=sorted(set(group.unique()) - set(self.encoder.groups)))

    def remembering(
        self, features: pd.DataFrame, group: pd.Series | None, learnt: np.ndarray
    ) -> Self:
        """Summarise the rows of the user's data. `learnt` marks those that taught the model."""
        flagged = self.kind.decide_scores(self.scores(features, group))[learnt].mean()
        return replace(self, training=TrainingSummary(int(learnt.sum()), float(flagged)))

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
        logits = log_odds(self.kind.orient(scores))
        return self.kind.orient(expit(self.calibration(logits)))

    def check(self, raw: NewRows, features: pd.DataFrame, group: pd.Series | None) -> list[str]:
        """Refuse rows that are not like the training rows, or give at most one line on odd values.

        Values that are missing or rare as they were in training are not odd.
        """
        odd = [each for each in self._odd_cells(raw, features, group) if len(each.cells)]
        require_like_training(odd)
        clauses = [str(each) for each in odd if not each.usual or each.is_large]
        clauses += self._far_values(features)
        return [f"Odd values, in rows that are scored: {in_one_line(clauses)}"] if clauses else []

    def out_of_range(self, features: pd.DataFrame) -> list[str]:
        """Give at most one line on the numbers that are far outside the training range."""
        clauses = self._far_values(features)
        return [in_one_line(clauses)] if clauses else []

    def warn_about(self, raw: NewRows, features: pd.DataFrame, group: pd.Series | None) -> None:
        """Check rows for a caller in Python, who gets the line on odd values as a warning."""
        for message in self.check(raw, features, group):
            warnings.warn(message, stacklevel=4)

    def _scores_of(self, rows: Any, reading: dict[str, Any]) -> np.ndarray:
        raw, features, group = self.read(rows, dialect_of(**reading))
        self.warn_about(raw, features, group)
        return self.scores(features, group)

    def _odd_cells(
        self, raw: NewRows, features: pd.DataFrame, group: pd.Series | None
    ) -> Iterator[OddCells]:
        """Give, for each column that is used, its cells with each fault."""
        sources = [] if group is None else [source_of(raw, each) for each in self.inputs.groups]
        names = [*map(self.inputs.column_of, self.columns.used), *sources]
        shares = self.inputs.reading.missing
        usual = {raw.name(name): share for name, share in shares.items() if raw.has(name)}
        for name in dict.fromkeys(raw.name(name) for name in names if raw.has(name)):
            missing = raw.is_missing(name)
            yield OddCells(name, "missing", missing[missing], len(missing), usual.get(name))
            if name in raw.unreadable:
                yield OddCells(name, "unreadable", raw.unreadable[name], (~missing).sum(), 0.0)
        for name, use in self.columns.used.items():
            if self.inputs.column_of(name) != name:
                continue
            values = features[name]
            unfamiliar = self.columns.unfamiliar(name, values)
            rare = self.columns.rare.get(name)
            if isinstance(use, list):
                yield OddCells(name, "unknown", unfamiliar, values.count(), rare)
            elif len(unfamiliar):
                cells = unfamiliar.map(use.shown)
                off_scale = OddCells(name, "off its scale", cells, values.count(), rare)
                if off_scale.is_large:  # single ones are named as far values, if they are far
                    yield off_scale
        if self.given:
            scores = features[self.given.column]
            impossible = scores[self.given.impossible(scores)].map("{:g}".format)
            yield OddCells(self.given.column, "unreadable", impossible, scores.count(), 0.0)
        if group is not None:
            known = {parts_of(name) for name in [*self.encoder.groups, *self.others]}
            filled = group[group != UNKNOWN]
            new = [name for name in filled.unique() if parts_of(name) not in known]
            rows = filled.index[filled.isin(new)]
            cells = [raw.written(name)[rows] for name in sources]
            as_written = cells[0].str.cat(cells[1:], sep=",") if cells[1:] else cells[0]
            yield OddCells("`, `".join(sources), "unknown", as_written, len(filled), 0.0)

    def _far_values(self, features: pd.DataFrame) -> list[str]:
        clauses = []
        for name, use in self.columns.used.items():
            is_embedded = self.inputs.column_of(name) != name
            if not isinstance(use, Numbers) or use.span is None or is_embedded:
                continue
            low, high = use.span
            margin = FAR * self.encoder.scale[name]
            values = features[name]
            far = values[(values < low - margin) | (values > high + margin)]
            if len(far):
                clauses.append(
                    f"`{name}` is far outside the training range of {use.shown(low)} to "
                    f"{use.shown(high)} in {len(far):,} of {len(values):,} rows (such as "
                    f"{use.shown(far.iloc[0])})"
                )
        return clauses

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
        by_name = dict.fromkeys([*self.others, UNKNOWN], -1)
        by_name |= {name: code for code, name in enumerate(self.encoder.groups)}
        by_meaning = {parts_of(name): code for name, code in by_name.items()}
        positions, names = pd.factorize(group)
        codes = [by_name.get(name, by_meaning.get(parts_of(name), -1)) for name in names]
        return np.array(codes, int)[positions]
