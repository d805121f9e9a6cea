"""One fit, under either teacher: from features, labels and groups to a model and its warnings.

The command, `fairteach.teach` and `GFTClassifier` all come through `fit_model`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fairteach.data.columns import Columns, FeatureEncoder, Numbers
from fairteach.data.frames import Kind
from fairteach.data.selection import UNKNOWN, constrained
from fairteach.data.table import Table
from fairteach.errors import InputError, require
from fairteach.fit import cautions
from fairteach.fit.basis import Progress, is_wide
from fairteach.fit.calibration import GivenScore, calibrate, log_odds
from fairteach.fit.constraints import SAFETY_MARGIN, EncodedRows, Pairs
from fairteach.fit.direct import DirectTeacher, Rule, balancing_weights, silent, teaching_weights
from fairteach.fit.model import Model
from fairteach.fit.pairs import PairTeacher, UserScores, encoded_pairs
from fairteach.fit.settings import L2, Goal, TeacherName
from fairteach.fit.students import (
    LogisticStudent,
    Scorer,
    Student,
)
from fairteach.flips.versions import People
from fairteach.metrics.criteria import Objective
from fairteach.metrics.labels import BINARY, TwoClasses
from fairteach.metrics.sampling import INDEPENDENT, Sampling

Suits = Literal["student", "logistic", "roughly", "none"]
SUITS: dict[Suits, str] = {
    "student": "Fitted with these weights, the student learns this model.",
    "logistic": "The weights suit a logistic regression, which learns its own fair rule from "
    "them. They do not teach this model, and may not make another learner fair.",
    "roughly": "The weights only make the label independent of the group. Any learner can take "
    "them, but they do not teach this model, and hold no tolerance.",
    "none": "They are all 1: no weights teach a model of many classes, or of a number.",
}


class TrainingSet(NamedTuple):
    """The two halves of taught.csv. They have the same index, and are in the order of `row`."""

    features: pd.DataFrame
    """As prepared: no gaps, and rare categories taken together."""
    about: pd.DataFrame
    """`row`, `group`, `label` (the user's), `counterfactual` (0 or 1) and `weight` (above 0)."""


@dataclass(frozen=True)
class Lesson:
    """What a teacher is given. In its labels and its goal, 1 is the favourable label."""

    untrained: Model
    kind: TwoClasses
    features: pd.DataFrame
    """Those of all training rows, as `Columns` prepares them."""
    label: pd.Series
    group: pd.Series
    rows: Table
    """The rows of the constrained groups."""
    goal: Goal
    chooses_objective: bool
    pairs: Pairs | None = None
    """Encoded counterfactuals of the rows, if the goal limits flips."""
    sampling: Sampling = INDEPENDENT
    safety_margin: float = SAFETY_MARGIN

    @property
    def codes(self) -> np.ndarray:
        """Each row's position among the constrained groups, or -1."""
        return pd.Index(self.rows.groups).get_indexer(pd.Index(self.group))

    def model(self, student: Scorer, logits: np.ndarray, label: np.ndarray) -> Model:
        """Give the model with this student, calibrated on its logits for some training rows."""
        calibration = calibrate(logits, label, self.sampling.weight)
        return replace(self.untrained, student=student, calibration=calibration)

    def needs_balance(self, counts: np.ndarray) -> bool:
        """Say whether a model of the least plain error, with these counts, is to be replaced."""
        return self.chooses_objective and self.kind.overlooks_a_label(counts)

    def weighted(
        self, features: pd.DataFrame, shown_in: pd.Series | str, weight: np.ndarray
    ) -> TrainingSet:
        """Describe versions of some rows, and leave out those with no weight."""
        index = features.index
        label = self.kind.orient(self.label[index])
        about = pd.DataFrame({"row": index, "group": shown_in, "label": label}, index)
        about["counterfactual"] = (about["group"] != self.group[index]).astype(int)
        about["weight"] = weight
        return TrainingSet(features[weight > 0], about[weight > 0])


class Fit(ABC):
    """A taught model, with those to compare it with and the weighted rows that teach it.

    Attributes
    ----------
    model : Model
    plain : Model
        The student's own fit at the same objective, flag rate or cost ratio. For a given score, it
        is the best single cut-off for everybody.
    rows : Table
        The rows of the constrained groups, as the student sees them. Label 1 is the favourable.
    counts : ndarray
        The model's [group, label, prediction] on `rows`, cross-fitted unless it is linear.
    design_effects : ndarray
        Those of the rates in `counts`, by [group, rate].
    objective : str
        The one that was taken.
    warnings : list of str
    suits : str
        Which learner the weights of `training_set` are for: a key of `SUITS`.
    mix : ndarray or None
        The weights by [group, label, version], by the user's labels. `direct` has none.
    versions : list of DataFrame
        `rows` in each group. `direct` has none.
    order : list of str
        The columns that moved in the pairs of a limit on flips, in their order.
    """

    model: Model
    plain: Model
    rows: Table
    counts: np.ndarray
    design_effects: np.ndarray
    objective: Objective
    warnings: list[str]
    suits: Suits
    mix: np.ndarray | None
    versions: list[pd.DataFrame]
    order: list[str]

    @abstractmethod
    def at(self, max_gap: float) -> Model:
        """Teach at another tolerance. `direct` needs a fraction of a fit, `mix` a new search."""

    @abstractmethod
    def counts_at(self, max_gap: float) -> np.ndarray:
        """Give the `counts` of the model at another tolerance."""

    @abstractmethod
    def unlimited(self) -> Model:
        """Teach in the same way, with no limit on the groups."""

    def with_fewer_limits(self) -> dict[str, Model]:
        """Teach with `no_flip_limit` and with `no_gap_limit`, if the goal has both limits."""
        return {}

    @abstractmethod
    def training_set(self) -> TrainingSet:
        """Find the weighted rows that teach the model."""


class DirectFit(Fit):
    """A fit by the teacher `direct`."""

    def __init__(self, lesson: Lesson, student: Student, progress: Progress) -> None:
        self._lesson = lesson
        self.pairs = lesson.pairs
        matrix = lesson.untrained.encoder.matrix(lesson.features, lesson.codes)
        label = lesson.label.to_numpy(np.int64)
        self._encoded = EncodedRows(
            matrix, label, lesson.codes, lesson.rows.n_groups, sampling=lesson.sampling
        )
        self._teacher, taught = _teach_directly(
            lesson, student, self._encoded, DirectTeacher.teach, progress
        )
        plain = self._teacher.untaught()
        self.model = self._model(taught)
        self.plain = self._model(plain)
        self.rows = lesson.rows
        self._taught = taught
        self.counts = taught.counts
        self.design_effects = taught.design_effects
        goal = self._teacher.goal
        self.objective = goal.objective
        self.warnings = cautions.shortcomings(taught.counts, plain.counts, lesson.rows.groups, goal)
        self.suits = "student" if isinstance(taught.student, LogisticStudent) else "logistic"
        if taught.flips is not None:
            self.warnings += cautions.flip_shortcomings(taught.flips, goal)
        # No weights teach a limit on flips, or a rule with about as many columns as rows.
        if lesson.pairs or is_wide(self._encoded):
            self.suits = "roughly"
        self.mix = None
        self.versions = []

    def at(self, max_gap: float) -> Model:
        return self.with_limits(max_gap=max_gap)

    def counts_at(self, max_gap: float) -> np.ndarray:
        with threadpool_limits(1):
            return self._teacher.teach(max_gap).counts

    def unlimited(self) -> Model:
        with threadpool_limits(1):
            return self._model(self._teacher.unlimited(self._taught))

    def with_limits(self, **limits: Any) -> Model:
        """Teach with another `max_gap` or, if the goal has one, another `max_flips`."""
        with threadpool_limits(1):
            return self._model(self._teacher.meet(replace(self._teacher.goal, **limits)))

    def with_fewer_limits(self) -> dict[str, Model]:
        goal = self._teacher.goal
        if goal.max_flips is None or not goal.limits_gap:
            return {}
        return {
            "no_flip_limit": self.with_limits(max_flips=None),
            "no_gap_limit": self.with_limits(max_gap=goal.widest_gap),
        }

    def training_set(self) -> TrainingSet:
        with threadpool_limits(1):
            weights = self._row_weights()
        lesson = self._lesson
        return in_order([lesson.weighted(lesson.features, lesson.group, weights)])

    def _model(self, rule: Rule) -> Model:
        return self._lesson.model(rule.student, rule.logits, self._encoded.label)

    def _row_weights(self) -> np.ndarray:
        rows = self._encoded
        if self.suits == "roughly":
            return balancing_weights(rows.label, rows.group_or_rest, self._teacher.costs)
        linear = self.model.student
        if self.suits == "logistic":
            student = LogisticStudent(l2=L2)
            teacher = DirectTeacher(student, rows.x, rows.label, rows.group, self._teacher.goal)
            linear = teacher.teach().student
        assert isinstance(linear, LogisticStudent)
        return teaching_weights(rows.x, rows.label, linear.parameters, L2)


def _teach_directly(
    lesson: Lesson,
    student: Student,
    rows: EncodedRows,
    method: Callable[[DirectTeacher], Rule],
    progress: Progress = silent,
) -> tuple[DirectTeacher, Rule]:
    """Find a rule by a method of the teacher, and again for balanced error if that is needed."""
    teacher_of = partial(
        PairTeacher if lesson.pairs else DirectTeacher,
        None if lesson.untrained.given else student,
        rows.x,
        rows.label,
        rows.group,
        kind=lesson.kind,
        progress=progress,
        pairs=lesson.pairs,
        sampling=lesson.sampling,
        safety_margin=lesson.safety_margin,
    )
    teacher = teacher_of(lesson.goal)
    rule = method(teacher)
    if lesson.needs_balance(rule.counts):
        teacher = teacher_of(replace(lesson.goal, objective="balanced_error"), basis=teacher.basis)
        rule = method(teacher)
    return teacher, rule


def fit_model(
    features: pd.DataFrame,
    label: pd.Series,
    group: pd.Series,
    goal: Goal,
    *,
    student: Student,
    sees_group: bool,
    min_group: int,
    seed: int,
    teacher: TeacherName = "direct",
    score: str | None = None,
    kinds: Mapping[str, Kind] | None = None,
    label_kind: TwoClasses = BINARY,
    chooses_objective: bool = False,
    fixed: Sequence[str] = (),
    user_scores: UserScores | None = None,
    sampling: Sampling = INDEPENDENT,
    groups: Collection[str] | None = None,
    safety_margin: float = SAFETY_MARGIN,
    progress: Progress = silent,
) -> Fit:
    """Teach a student to meet a goal.

    Parameters
    ----------
    features, label, group
        The training rows, with one index. The label is 0 or 1.
    goal : Goal
        Its `flag_rate` and `cost_ratio` speak of the flagged label, and its `min_ratio` of the
        favourable one. The teacher `mix` refuses all three, `max_flips` and `score`.
    score : str, optional
        The feature that holds a deployed model's scores: probabilities, or any numbers that rise
        or fall with them. It takes the place of `student`. The other features are read too.
    kinds : mapping, optional
        Which numeric features are dates or durations.
    chooses_objective : bool
        Whether to take balanced error if plain error finds under a quarter of the rarer label.
    fixed : sequence of str, default=()
        For the goal's `max_flips`, the features that no counterfactual changes.
    user_scores : UserScores, optional
        For the goal's `max_flips`, what gives a counterfactual its `score`.
    sampling : Sampling, optional
        The rows' weights, and which rows depend on each other. The teacher `mix` refuses weights.
    groups : collection of str, optional
        The only groups that may be constrained.
    safety_margin : float
        How many standard errors the teacher `direct` stays within each limit.
    progress : callable
        Is called as `progress(stage, done, total)` before each part that can take long.
    """
    cautions.require_teachable(goal, teacher, score, scores_pairs=user_scores is not None)
    if teacher == "mix" and sampling.weight is not None:
        raise InputError("The teacher `mix` takes no sample_weight. Use the teacher `direct`.")
    if score and not sees_group and features.shape[1] == 1:
        raise InputError(
            "A score alone cannot be mended with the group hidden: all that is left to choose is "
            "one cut-off for everybody. Let the model see the group."
        )
    eligible = group if groups is None else group.where(group.isin(groups), UNKNOWN)
    names, group_notes = constrained(label, eligible, min_group)
    label = label_kind.orient(label)
    given, columns, prepared = _prepare(features, kinds, score)
    is_constrained = group.isin(names)
    of_constrained = prepared if is_constrained.all() else prepared[is_constrained]
    rows = Table.of(of_constrained, label[is_constrained], group[is_constrained])
    encoder = FeatureEncoder.fit(rows, sees_group=sees_group)
    cautions.require_within_limits(rows, encoder, teacher)
    untrained = Model(columns, encoder, student, kind=label_kind, given=given).knowing(group)
    lesson = Lesson(
        untrained,
        label_kind,
        prepared,
        label,
        group,
        rows,
        goal.oriented(label_kind),
        chooses_objective,
        sampling=sampling,
        safety_margin=safety_margin,
    )

    fit: Fit
    order: list[str] = []
    with threadpool_limits(1):  # the order of a sum, and so a result, depends on the threads
        if goal.max_flips:
            progress("Making counterfactuals", 0, 1)
            people = People.of(features, group, kinds or {})
            pairs, order = encoded_pairs(untrained, people, fixed, user_scores, seed)
            lesson = replace(lesson, pairs=pairs)
        if teacher == "mix":
            require("torch", "The teacher `mix`")
            from fairteach.gft.teaching import MixFit

            fit = MixFit(lesson, student, seed, progress)
        else:
            fit = DirectFit(lesson, student, progress)
    left_out = [] if user_scores else cautions.left_out(columns)  # that student reads any column
    ties = _ties(fit.model, features, group, goal, label_kind)
    fit.warnings = [*group_notes, *left_out, *cautions.giveaways(rows, score), *ties, *fit.warnings]
    fit.order = order
    return fit


def fit_without_group(
    features: pd.DataFrame,
    label: pd.Series,
    goal: Goal,
    *,
    student: Student,
    score: str | None,
    kinds: Mapping[str, Kind],
    label_kind: TwoClasses,
    chooses_objective: bool,
    sampling: Sampling,
) -> tuple[Model, Objective, list[str]]:
    """Fit the student where there is no group, and give it with its objective and warnings."""
    given, columns, prepared = _prepare(features, kinds, score)
    label = label_kind.orient(label)
    rows = Table(prepared, label.to_numpy(), np.zeros(len(label), int), ())
    encoder = FeatureEncoder.fit(rows, sees_group=False)
    untrained = Model(columns, encoder, student, kind=label_kind, given=given)
    group = pd.Series("", label.index)
    lesson = Lesson(
        untrained,
        label_kind,
        prepared,
        label,
        group,
        rows,
        goal.oriented(label_kind),
        chooses_objective,
        sampling=sampling,
    )
    encoded = EncodedRows(
        encoder.matrix(prepared, rows.group), rows.label, rows.group, 1, sampling=sampling
    )
    teacher, rule = _teach_directly(lesson, student, encoded, DirectTeacher.untaught)
    model = lesson.model(rule.student, rule.logits, rows.label)
    warnings = [*cautions.left_out(columns), *_ties(model, features, None, goal, label_kind)]
    return model, teacher.goal.objective, warnings


def _ties(
    model: Model, features: pd.DataFrame, group: pd.Series | None, goal: Goal, kind: TwoClasses
) -> list[str]:
    if goal.flag_rate is None:
        return []
    logits = log_odds(model.scores(features, group if model.encoder.sees_group else None))
    return list(cautions.tied_scores(logits if kind.flagged else -logits, goal.flag_rate))


def _prepare(
    features: pd.DataFrame, kinds: Mapping[str, Kind] | None, score: str | None
) -> tuple[GivenScore | None, Columns, pd.DataFrame]:
    """Decide how the features are used, and prepare them. A given score comes first."""
    if features.columns.empty:
        raise InputError("No column is left to learn from, besides those that hold the group.")
    if not score:
        columns = Columns.fit(features, kinds)
        return None, columns, columns.apply(features)
    given = GivenScore.fit(features[score])
    columns = Columns.fit(features, kinds, first={score: Numbers(0.0, None)})
    return given, columns, columns.apply(given.apply(features))


def in_order(parts: list[TrainingSet]) -> TrainingSet:
    """Join the parts of a training set, in the order of their rows."""

    def joined(halves: list[pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(halves).sort_index(kind="stable").reset_index(drop=True)

    parts = [part for part in parts if len(part.about)]
    return TrainingSet(joined([p.features for p in parts]), joined([p.about for p in parts]))
