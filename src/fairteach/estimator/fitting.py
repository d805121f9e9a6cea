"""A fit in memory, under either teacher: from a user's columns to a model and its warnings."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from fairteach.config.loading import load
from fairteach.config.schema import Params
from fairteach.data.table import Table
from fairteach.data.tabular.columns import Columns, Numbers
from fairteach.data.tabular.encoder import FeatureEncoder
from fairteach.data.tabular.frames import Kind
from fairteach.data.tabular.groups import constrained
from fairteach.errors import InputError
from fairteach.estimator.model import Model
from fairteach.estimator.scales import GivenScore, calibration, log_odds
from fairteach.estimator.taught import Suits, Taught, TrainingSet
from fairteach.metrics.classification import gap, nearly_constant
from fairteach.teaching.direct.teacher import DirectTeacher, Progress, Rule, silent
from fairteach.teaching.direct.weights import teaching_weights
from fairteach.teaching.mix.any_student import MixSearch
from fairteach.teaching.settings import Goal, TeacherName
from fairteach.teaching.students.interface import Scorer, Student
from fairteach.teaching.students.logistic import LogisticStudent
from fairteach.teaching.versions import Versions, label_weights

PRESET = "default"
MAX_WIDTH, MAX_CELLS = 600, 200_000_000
GIVEAWAY = 0.95  # the AUC from which one column is suspected of giving the label away


def shipped_params() -> Params:
    """A user's params.yaml is the pipeline's alone."""
    return load(overrides={"preset": PRESET})


def teach(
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
    _require_within_limits(rows, encoder)
    blank = Model(columns, encoder, student, [], favourable, given).knowing(group)
    fit = _Fit(blank, features, prepared, label, group, rows, goal, params, progress)
    with threadpool_limits(1):  # the order of a sum, and so a result, depends on the threads
        taught = fit.by_mix(student, seed) if teacher == "mix" else fit.directly(student)
    warnings += [*_left_out(columns), *_giveaways(rows), *_shortcomings(taught.counts, goal)]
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
            l2, own = self.params.logistic.l2, isinstance(student, LogisticStudent) and not given
            taught = (
                rule
                if own
                else DirectTeacher(LogisticStudent(l2=l2), x, label, codes, self.goal).teach()
            )
            weights = teaching_weights(x, label, taught.student.parameters, l2)
            real = self.blank.columns.apply(self.features), self.group, weights
            return self._training_set([real], "student" if own else "logistic")

        rule = teacher.teach()
        at = threadpool_limits.wrap(1)(lambda max_gap: model(teacher.teach(max_gap)))
        plain = model(teacher.untaught())
        return Taught(model(rule), plain, self.rows, rule.counts, [], at, training_set)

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
        models = model(found.student), model(search.untaught())
        return Taught(*models, rows, found.counts, [], at, training_set, mix, versions)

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
    features: pd.DataFrame, label: pd.Series, student: Student, kinds: Mapping[str, Kind]
) -> tuple[Model, list[str]]:
    """The student on the real rows, where no group is given, and the warnings."""
    columns = Columns.fit(features, kinds)
    rows = Table(columns.apply(features), label.to_numpy(), np.zeros(len(label), int), ())
    encoder = FeatureEncoder.fit(rows, sees_group=False)
    x = encoder.matrix(rows.features, rows.group)
    student = student.fit(Versions(x[:, None], rows.label, rows.group), np.ones((1, 2, 1)))
    warning = (
        "No group was given, so the student is not taught to be fair. Set group_columns, or pass "
        "sensitive_features to fit."
    )
    return Model(columns, encoder, student, []), [warning, *_left_out(columns)]


def counterfactuals(rows: Table, params: Params, seed: int) -> list[pd.DataFrame]:
    from fairteach.counterfactual.tabular.generator import (
        Generator,  # bad input need not wait for torch
    )

    with _own_torch_state():
        generator = Generator.untrained(rows, params.generator, seed)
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


def _require_within_limits(rows: Table, encoder: FeatureEncoder) -> None:
    width = encoder.matrix(rows.features[:1], rows.group[:1]).shape[1]
    if width > MAX_WIDTH:
        raise InputError(
            f"The columns come to {width:,} numbers and categories, and the limit is {MAX_WIDTH}. "
            "Drop some columns."
        )
    if (cells := len(rows) * rows.n_groups * width) > MAX_CELLS:
        raise InputError(
            f"{len(rows):,} rows, in {rows.n_groups} versions of {width} numbers and categories, "
            f"are {cells:,} values, and the limit is {MAX_CELLS:,}. Take a sample, or drop columns."
        )


def _left_out(columns: Columns) -> Iterator[str]:
    for name, why in columns.unused.items():
        if why != "constant":
            yield f"The column `{name}` is left out, as {why}."


def _giveaways(rows: Table) -> Iterator[str]:
    label = pd.Series(rows.label, rows.features.index)
    for name, values in rows.features.items():
        ranked = values if values.dtype == float else label.groupby(values).transform("mean")
        if (auc := 0.5 + abs(roc_auc_score(label, ranked) - 0.5)) >= GIVEAWAY:
            yield (
                f"The column `{name}` nearly gives the label away (AUC {auc:.2f} on its own). "
                "Drop it, unless it is really known when a prediction is made."
            )


def _shortcomings(counts: np.ndarray, goal: Goal) -> Iterator[str]:
    if gap(counts, goal.criterion) > goal.max_gap:
        yield (
            f"The tolerance of {goal.max_gap:g} was not met on the training rows. This is the best "
            f"model found, with a gap of {gap(counts, goal.criterion):.3f} there."
        )
    if nearly_constant(counts):
        flagged, positive = (counts.take(1, axis).sum() for axis in (2, 1))
        remedy = "the objective balanced_error, or " if goal.objective == "error" else ""
        yield (
            "The model is nearly constant: it predicts the favourable outcome for "
            f"{flagged / counts.sum():.1%} of the training rows, and "
            f"{positive / counts.sum():.1%} have it. Such a model has little gap and little "
            f"use. Try {remedy}a larger max_gap."
        )
