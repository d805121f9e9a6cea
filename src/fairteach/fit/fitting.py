"""A fit in memory, under either teacher: from a user's columns to a model and its warnings.

What a fit gives: the model, those to compare it with, and the weighted rows that teach it.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Literal

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fairteach.data.columns import Columns, FeatureEncoder, Numbers
from fairteach.data.frames import Kind
from fairteach.data.groups import constrained
from fairteach.data.table import Table
from fairteach.errors import InputError
from fairteach.fit import cautions
from fairteach.fit.basis import is_wide
from fairteach.fit.constraints import EncodedRows, label_costs
from fairteach.fit.direct import (
    DirectTeacher,
    Progress,
    Rule,
    balancing_weights,
    silent,
    teaching_weights,
)
from fairteach.fit.model import GivenScore, Model, calibration, log_odds
from fairteach.fit.settings import Goal, TeacherName
from fairteach.fit.students import (
    LogisticStudent,
    Scorer,
    SklearnStudent,
    Student,
    Versions,
    label_weights,
)
from fairteach.gft.mix.refitting import MixSearch
from fairteach.pipeline.config.loading import load
from fairteach.pipeline.config.schema import Params

Suits = Literal["student", "logistic", "roughly"]
SUITS: dict[Suits, str] = {
    "student": "Fitted with these weights, the student learns this model.",
    "logistic": "The weights suit a logistic regression, which learns its own fair rule from "
    "them. They do not teach this model, and may not make another learner fair.",
    "roughly": "The weights only make the label independent of the group. Any learner can take "
    "them, but they do not teach this model, and hold no tolerance.",
}


@dataclass(frozen=True)
class TrainingSet:
    """The two halves of taught.csv. They have the same index, and are in the order of `row`."""

    features: pd.DataFrame
    """As prepared: no gaps, and rare categories taken together."""
    about: pd.DataFrame
    """`row`, `group`, `label` (the user's), `counterfactual` (0 or 1) and `weight` (above 0)."""
    suits: Suits
    """Which learner the weights are for. `SUITS` says it in a sentence or two."""


@dataclass(frozen=True)
class Taught:
    model: Model
    """`model.scores(features, group)` above 0.5 predict 1. See also `model.probability`."""
    plain: Model
    """The same student at the same objective, flag rate or cost ratio, with no constraint.

    For a given score, it is the best single cut-off for everybody.
    """
    rows: Table
    """The rows of the constrained groups, as the student sees them. Label 1 is the favourable."""
    counts: np.ndarray
    """The model's [group, label, prediction] on `rows`, cross-fitted unless it is linear."""
    warnings: list[str]
    at: Callable[[float], Model]
    """The model at another `max_gap`. `direct` needs a fraction of a fit, `mix` a new search."""
    training_set: Callable[[], TrainingSet]
    """Computed when it is called."""
    mix: np.ndarray | None = None
    """[group, label, version], by the user's labels. `direct` has none."""
    versions: list[pd.DataFrame] = field(default_factory=list)
    """`rows` in each group. `direct` has none: `fitting.counterfactuals` can make them."""


PRESET = "default"
MAX_WIDTH = {"direct": 2100, "mix": 600}
MAX_CELLS = 200_000_000  # rows times width and, under `mix`, times groups
MAX_MIX_WORK = 5_000_000_000  # rows times groups times width squared: a step of its search


def shipped_params() -> Params:
    """A user's params.yaml is the pipeline's alone."""
    return _params_of(PRESET)


@cache
def _params_of(preset: str) -> Params:
    return load(overrides={"preset": preset})


def fit_model(
    features: pd.DataFrame,
    label: pd.Series,
    group: pd.Series,
    goal: Goal,
    params: Params,
    *,
    student: Student,
    sees_group: bool,
    min_group: int,
    seed: int,
    teacher: TeacherName = "direct",
    score: str | None = None,
    kinds: Mapping[str, Kind] | None = None,
    favourable: int = 1,
    progress: Progress = silent,
) -> Taught:
    """The student, taught to meet the goal. A fault in the input is an `InputError`.

    The goal's `flag_rate` and `cost_ratio` speak of the user's label 1, whichever is `favourable`,
    and its `min_ratio` of the favourable one. `mix` refuses all three, and `score`.

    `score` names a column of `features` that holds a deployed model's scores: probabilities, or
    any numbers that rise or fall with them. It takes the place of `student`. The model reads the
    other columns of `features` too, so pass `features[[score]]` to mend it from its scores alone.

    `progress(stage, done, total)` is called before each part of a stage that can take long.
    """
    if teacher == "mix" and (score or goal.has_operating_point):
        raise InputError(
            "The teacher `mix` takes no flag rate, cost ratio, least ratio or given score. "
            "Use the teacher `direct`."
        )
    if score and not sees_group and features.shape[1] == 1:
        raise InputError(
            "A score alone cannot be mended with the group hidden: all that is left to choose is "
            "one cut-off for everybody. Let the model see the group."
        )
    names, warnings = constrained(label, group, min_group)
    if not favourable:  # the teacher and the student take the favourable label as their 1
        label, goal = 1 - label, goal.flipped()
    given = GivenScore.fit(features[score]) if score else None
    columns, held = _columns(features, kinds, score), group.isin(names)
    prepared = columns.apply(given.apply(features) if given else features)
    rows = Table.of(prepared[held], label[held], group[held])
    encoder = FeatureEncoder.fit(rows, sees_group=sees_group)
    _require_within_limits(rows, encoder, teacher)
    blank = Model(columns, encoder, student, [], favourable, given).knowing(group)
    fit = _Fit(blank, features, prepared, label, group, rows, goal, params, progress)
    with threadpool_limits(1):  # the order of a sum, and so a result, depends on the threads
        taught = fit.by_mix(student, seed) if teacher == "mix" else fit.directly(student)
    warnings += [*cautions.left_out(columns), *cautions.giveaways(rows, score), *taught.warnings]
    return replace(taught, warnings=warnings)


def _columns(
    features: pd.DataFrame, kinds: Mapping[str, Kind] | None, score: str | None
) -> Columns:
    """A given score comes first."""
    return Columns.fit(features, kinds, {score: Numbers(0.0, None)} if score else {})


@dataclass(frozen=True)
class _Fit:
    """All training rows, with the favourable label as 1, and the constrained `rows` among them."""

    blank: Model
    features: pd.DataFrame
    prepared: pd.DataFrame
    label: pd.Series
    group: pd.Series
    rows: Table
    goal: Goal
    params: Params
    progress: Progress

    @property
    def codes(self) -> np.ndarray:
        return pd.Index(self.rows.groups).get_indexer(pd.Index(self.group))

    def directly(self, student: Student) -> Taught:
        label, codes = self.label.to_numpy(np.int64), self.codes
        x, given = self.blank.encoder.matrix(self.prepared, codes), self.blank.given
        teacher = DirectTeacher(
            None if given else student, x, label, codes, self.goal, progress=self.progress
        )

        def model(rule: Rule) -> Model:
            return self._model(rule.student, rule.logits, label)

        @threadpool_limits.wrap(1)
        def training_set() -> TrainingSet:
            weights, suits = self._row_weights(
                EncodedRows(x, label, codes, self.rows.n_groups), rule
            )
            return self._training_set([(self.prepared, self.group, weights)], suits)

        rule, plain = teacher.teach(), teacher.untaught()
        at = threadpool_limits.wrap(1)(lambda max_gap: model(teacher.teach(max_gap)))
        said = cautions.shortcomings(rule.counts, plain.counts, self.rows.groups, self.goal)
        return Taught(model(rule), model(plain), self.rows, rule.counts, said, at, training_set)

    def _row_weights(self, rows: EncodedRows, rule: Rule) -> tuple[np.ndarray, Suits]:
        if is_wide(rows):  # with about as many columns as rows, no weights teach a given rule
            costs = label_costs(self.goal, rows.label)
            return balancing_weights(rows.label, rows.place, costs), "roughly"
        l2, linear = self.params.logistic.l2, rule.student
        if not isinstance(linear, LogisticStudent):
            student = LogisticStudent(l2=l2)
            linear = (
                DirectTeacher(student, rows.x, rows.label, rows.group, self.goal).teach().student
            )
        assert isinstance(linear, LogisticStudent)
        weights = teaching_weights(rows.x, rows.label, linear.parameters, l2)
        return weights, "student" if linear is rule.student else "logistic"

    def by_mix(self, student: Student, seed: int) -> Taught:
        rows, params, encoder, rest = self.rows, self.params, self.blank.encoder, self.codes < 0
        self.progress(f"Training the generator on {len(rows):,} rows", 0, 1)
        versions = counterfactuals(rows, params, seed)
        others = encoder.matrix(self.prepared[rest], self.codes[rest]), self.label[rest].to_numpy()
        encoded = replace(Versions.build(rows, versions, encoder), others=others)
        self.progress("Searching for the best mix", 0, 1)
        settings = params.gft_tuned, params.refits, params.logistic.l2
        search = MixSearch(student, encoded, self.goal, *settings, seed)

        def model(student: Scorer) -> Model:
            return self._model(student, log_odds(student.scores(encoded.real)), rows.label)

        def training_set() -> TrainingSet:
            parts = [
                (version, name, found.mix[rows.group, rows.label, code])
                for code, (version, name) in enumerate(zip(versions, rows.groups, strict=True))
            ]
            weights = label_weights(found.mix, rows.cell_sizes)[others[1]]
            return self._training_set(
                [*parts, (self.prepared[rest], self.group[rest], weights)], "student"
            )

        found = search.teach()
        at = threadpool_limits.wrap(1)(lambda max_gap: model(search.teach(max_gap).student))
        mix = found.mix if self.blank.favourable else found.mix[:, ::-1]
        plain, before = search.untaught(), search.untaught_counts()
        said = cautions.shortcomings(found.counts, before, rows.groups, self.goal)
        models = model(found.student), model(plain)
        return Taught(*models, rows, found.counts, said, at, training_set, mix, versions)

    def _model(self, student: Scorer, logits: np.ndarray, label: np.ndarray) -> Model:
        return replace(self.blank, student=student, calibration=calibration(logits, label))

    def _training_set(
        self, parts: list[tuple[pd.DataFrame, pd.Series | str, np.ndarray]], suits: Suits
    ) -> TrainingSet:
        """From features, the group that they are shown in, and weights."""
        label, tables = self.label if self.blank.favourable else 1 - self.label, []
        for features, name, weight in parts:
            source = features.index
            about = pd.DataFrame({"row": source, "group": name, "label": label[source]}, source)
            moved = about["group"] != self.group[source]
            about = about.assign(counterfactual=moved * 1, weight=weight)
            tables.append((features[weight > 0], about[weight > 0]))
        features, about = (
            pd.concat(half).sort_index(kind="stable").reset_index(drop=True)
            for half in zip(*tables, strict=True)
        )
        return TrainingSet(features, about, suits)


def plain_model(
    features: pd.DataFrame,
    label: pd.Series,
    goal: Goal,
    student: Student,
    kinds: Mapping[str, Kind],
    score: str | None = None,
) -> tuple[Model, list[str]]:
    """Where no group is given: the student at the goal's operating point, and the warnings."""
    given = GivenScore.fit(features[score]) if score else None
    columns = _columns(features, kinds, score)
    prepared = columns.apply(given.apply(features) if given else features)
    rows = Table(prepared, label.to_numpy(), np.zeros(len(label), int), ())
    encoder = FeatureEncoder.fit(rows, sees_group=False)
    x = encoder.matrix(rows.features, rows.group)
    scorer: Scorer
    if given or goal.has_operating_point or goal.objective != "error":
        teacher = DirectTeacher(None if given else student, x, rows.label, rows.group, goal)
        scorer = teacher.untaught().student
    elif isinstance(student, SklearnStudent):
        scorer = student.fit_rows(x, rows.label)
    else:
        scorer = student.fit(Versions(x[:, None], rows.label, rows.group), np.ones((1, 2, 1)))
    warning = (
        "No group was given, so the student is not taught to be fair. Set group_columns, or pass "
        "sensitive_features to fit."
    )
    return Model(columns, encoder, scorer, [], given=given), [warning, *cautions.left_out(columns)]


def counterfactuals(rows: Table, params: Params, seed: int) -> list[pd.DataFrame]:
    from fairteach.gft.generator.tables import NeuralGenerator

    with _own_torch_state():
        generator = NeuralGenerator.untrained(rows, params.generator, seed)
        generator.train(rows, params.adversary, params.finetune, seed)
        return generator.versions(rows, seed)


@contextmanager
def _own_torch_state() -> Iterator[None]:
    """The caller's random numbers and threads are as they were, afterwards."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)


def _require_within_limits(rows: Table, encoder: FeatureEncoder, teacher: TeacherName) -> None:
    width = encoder.matrix(rows.features[:1], rows.group[:1]).shape[1]
    other = ", or use the teacher `direct`" if teacher == "mix" else ""
    if width > MAX_WIDTH[teacher]:
        raise InputError(
            f"The columns come to {width:,} numbers and categories, and the limit is "
            f"{MAX_WIDTH[teacher]:,}. Drop some columns{other}."
        )
    most = MAX_CELLS // width
    if teacher == "mix":
        most = min(most, MAX_MIX_WORK // width**2) // rows.n_groups
    if len(rows) > most:
        raise InputError(
            f"There are {len(rows):,} training rows. With {width:,} numbers and categories and "
            f"{rows.n_groups} groups, the limit is {most:,}. Take a sample or drop columns{other}."
        )
