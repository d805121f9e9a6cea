"""The pipeline's stages in a row, in memory: columns, generator, counterfactuals, tuned mix."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from fairteach.config.loading import load
from fairteach.config.schema import Params
from fairteach.data.table import Table
from fairteach.data.tabular.columns import Columns
from fairteach.data.tabular.encoder import FeatureEncoder
from fairteach.data.tabular.frames import Kind
from fairteach.data.tabular.groups import constrained
from fairteach.errors import InputError
from fairteach.estimator.model import Model
from fairteach.metrics.classification import gap, nearly_constant
from fairteach.teaching.mix.any_student import MixSearch
from fairteach.teaching.mix.search import SearchResult
from fairteach.teaching.settings import Goal
from fairteach.teaching.students.interface import Student
from fairteach.teaching.versions import Versions

PRESET = "default"
MAX_WIDTH, MAX_CELLS = 600, 200_000_000
GIVEAWAY = 0.95  # the AUC from which one column is suspected of giving the label away


@dataclass(frozen=True)
class Taught:
    model: Model
    rows: Table
    """The rows of the constrained groups, as the student sees them. Label 1 is the favourable."""
    versions: list[pd.DataFrame]
    mix_search: MixSearch
    found: SearchResult
    warnings: list[str]

    @property
    def mix(self) -> np.ndarray:
        """[group, label, version], by the user's labels."""
        return self.found.mix if self.model.favourable else self.found.mix[:, ::-1]

    def untaught(self) -> Model:
        with threadpool_limits(1):
            return replace(self.model, student=self.mix_search.untaught())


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
    kinds: Mapping[str, Kind] | None = None,
    favourable: int = 1,
    say: Callable[[str], None] = lambda progress: None,
) -> Taught:
    """The teacher and the student always take the `favourable` label as their positive one."""
    names, warnings = constrained(label, group, min_group)
    label = label if favourable else 1 - label
    columns, held = Columns.fit(features, kinds), group.isin(names)
    prepared = columns.apply(features)
    rows = Table.of(prepared[held], label[held], group[held])
    encoder = FeatureEncoder.fit(rows, sees_group=sees_group)
    _require_within_limits(rows, encoder)
    with threadpool_limits(1):  # the order of a sum, and so a result, depends on the threads
        say(f"Training the generator on {len(rows):,} rows")
        versions = _counterfactuals(rows, params, seed)
        others = (
            encoder.matrix(prepared[~held], np.full((~held).sum(), -1)),
            label[~held].to_numpy(),
        )
        encoded = replace(Versions.build(rows, versions, encoder), others=others)
        say("Searching for the best mix")
        settings = params.gft_tuned, params.refits, params.logistic.l2
        mix_search = MixSearch(student, encoded, goal, *settings, seed)
        found = mix_search.teach()
    warnings += [*_left_out(columns), *_giveaways(rows), *_shortcomings(found, goal)]
    model = Model(columns, encoder, found.student, [], favourable).knowing(group)
    return Taught(model, rows, versions, mix_search, found, warnings)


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


def _counterfactuals(rows: Table, params: Params, seed: int) -> list[pd.DataFrame]:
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


def _shortcomings(found: SearchResult, goal: Goal) -> Iterator[str]:
    if not found.meets(goal):
        yield (
            f"The tolerance of {goal.max_gap:g} was not met on the training rows. This is the best "
            f"model found, with a gap of {gap(found.counts, goal.criterion):.3f} there."
        )
    if nearly_constant(found.counts):
        flagged, positive = (found.counts.take(1, axis).sum() for axis in (2, 1))
        remedy = "the objective balanced_error, or " if goal.objective == "error" else ""
        yield (
            "The model is nearly constant: it predicts the favourable outcome for "
            f"{flagged / found.counts.sum():.1%} of the training rows, and "
            f"{positive / found.counts.sum():.1%} have it. Such a model has little gap and little "
            f"use. Try {remedy}a larger max_gap."
        )
