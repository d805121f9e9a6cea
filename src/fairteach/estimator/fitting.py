"""The pipeline's stages in a row, in memory: columns, generator, counterfactuals, tuned mix."""

from collections.abc import Callable, Iterator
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
    """The rows of the constrained groups, as the student sees them."""
    versions: list[pd.DataFrame]
    mix_search: MixSearch
    found: SearchResult
    warnings: list[str]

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
    say: Callable[[str], None] = lambda progress: None,
) -> Taught:
    names, warnings = constrained(label, group, min_group)
    columns, held = Columns.fit(features), group.isin(names)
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
    unused = {name: why for name, why in columns.unused.items() if why != "constant"}
    warnings += [f"The column `{name}` is left out, as {why}." for name, why in unused.items()]
    warnings += [*_giveaways(rows), *_shortcomings(found, goal)]
    model = Model(columns, encoder, found.student, []).knowing(group)
    return Taught(model, rows, versions, mix_search, found, warnings)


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
        remedy = "the objective balanced_error, or " * (goal.objective == "error")
        yield (
            f"The model is nearly constant: it flags {flagged / found.counts.sum():.1%} of the "
            f"rows, and {positive / found.counts.sum():.1%} are positive. Such a model has no gap "
            f"and little use. Try {remedy}a larger max_gap."
        )
