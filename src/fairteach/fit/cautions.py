"""The warnings of a fit: about its columns, and about what the taught model falls short of."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from fairteach.data.columns import Columns
from fairteach.data.table import Table
from fairteach.data.typer import RawTable
from fairteach.fit.constraints import pair_variances
from fairteach.fit.settings import Goal
from fairteach.metrics.classification import STRATA, gap, nearly_constant, positive_rates

GIVEAWAY = 0.95  # the AUC from which one column is suspected of giving the label away
LEAST_SKILL = 0.05  # a plain model with less has none to lose


def unread_cells(raw: RawTable) -> Iterator[str]:
    """Name the columns of dates or durations in which some cells were taken as missing."""
    for name, remarks in raw.remarks.items():
        if "strays" in remarks:
            yield f"`{name}`: {remarks['times']} {remarks['strays']}"


def left_out(columns: Columns) -> Iterator[str]:
    """Name the columns that are not used, but for the constant ones."""
    for name, why in columns.unused.items():
        if why != "constant":
            yield f"The column `{name}` is left out, as {why}."


def giveaways(rows: Table, score: str | None) -> Iterator[str]:
    """Name the columns that predict the label suspiciously well on their own."""
    label = pd.Series(rows.label, rows.features.index)
    for name, values in rows.features.items():
        auc = _auc_alone(values, label)
        if auc >= GIVEAWAY and name != score:
            yield (
                f"The column `{name}` nearly gives the label away (AUC {auc:.2f} on its own). "
                "Drop it, unless it is really known when a prediction is made."
            )
        elif auc >= 0.995:
            yield (
                f"Your model's score is nearly perfect on these rows (AUC {auc:.3f}). If it learnt "
                "from them, what is taught here will not hold on new rows. Use rows that it has "
                "not seen."
            )


def _auc_alone(values: pd.Series, label: pd.Series) -> float:
    """Give a column's AUC in its better direction. Categories are ranked by their label's mean."""
    if values.dtype != float:
        values = label.groupby(values).transform("mean")
    n_positive = label.sum()
    mean_rank = values.rank().to_numpy() @ label.to_numpy() / n_positive
    return 0.5 + abs(mean_rank - (len(label) + 1) / 2) / (len(label) - n_positive)


def shortcomings(
    counts: np.ndarray, plain: np.ndarray, groups: Sequence[str], goal: Goal
) -> list[str]:
    """Say what a model falls short of, from its [group, label, prediction] and the plain one's."""
    return [
        *_missed_gap(counts, groups, goal),
        *_missed_ratio(counts, goal),
        *_lost_skill(counts, plain, groups, goal),
        *_nearly_constant(counts, goal),
    ]


def _missed_gap(counts: np.ndarray, groups: Sequence[str], goal: Goal) -> Iterator[str]:
    reached = gap(counts, goal.criterion)
    if reached <= goal.max_gap:
        return
    warning = (
        f"The tolerance of {goal.max_gap:g} was not met on the training rows. This is the best "
        f"model found, with a gap of {reached:.3f} there."
    )
    sizes = counts.sum(2) @ STRATA[goal.criterion].T
    _, small = pair_variances(positive_rates(counts, goal.criterion), sizes)
    noise = np.sqrt(small.diagonal().max(0) / 2)
    too_noisy = np.flatnonzero(noise > goal.max_gap / 2).tolist()
    if noisy := [_named(counts, groups, group) for group in too_noisy]:
        warning += (
            f" The rates of {', '.join(noisy)} are too noisy to be held that closely, and chasing "
            "the noise would only spoil the model. Merge small groups, or get more of their rows."
        )
    yield warning


def _missed_ratio(counts: np.ndarray, goal: Goal) -> Iterator[str]:
    shares = positive_rates(counts, "demographic_parity")
    if goal.min_ratio and shares.min() < goal.min_ratio * shares.max():
        yield (
            f"The least ratio of {goal.min_ratio:g} was not met on the training rows. This is the "
            f"best model found, with a ratio of {shares.min() / shares.max():.2f} there."
        )


def skill(counts: np.ndarray, goal: Goal) -> float:
    """Give the share of the best constant model's cost that is saved.

    Under a budget or balanced error, it is the true positive rate less the false positive rate.
    """
    (tn, fp), (fn, tp) = counts.sum(0)
    if goal.flag_rate or goal.objective == "balanced_error":
        return tp / (fn + tp) - fp / (tn + fp)
    miss = goal.cost_ratio or 1
    return 1 - (fp + miss * fn) / min(tn + fp, miss * (fn + tp))


def _lost_skill(
    counts: np.ndarray, plain: np.ndarray, groups: Sequence[str], goal: Goal
) -> Iterator[str]:
    before = skill(plain, goal)
    after = skill(counts, goal)
    if before < LEAST_SKILL or after >= before / 2:
        return
    criterion = "demographic_parity" if goal.min_ratio else goal.criterion
    overall = positive_rates(plain.sum(0, keepdims=True), criterion)
    furthest = int(np.abs(positive_rates(plain, criterion) - overall).max(1).argmax())
    looser = "max_gap or a lower min_ratio" if goal.min_ratio else "max_gap"
    remedy = "merge it with another, " if len(groups) > 2 else ""
    yield (
        "Most of the plain model's skill is lost: the taught one keeps "
        f"{max(after / before, 0):.0%} of its lead over a constant model. The group whose rates "
        f"had furthest to move is {_named(counts, groups, furthest)}. Get more of its rows, or "
        f"columns that predict its label better, {remedy}or try a larger {looser}."
    )


def _nearly_constant(counts: np.ndarray, goal: Goal) -> Iterator[str]:
    if nearly_constant(counts) and not goal.flag_rate:
        flagged = counts[:, :, 1].sum()
        positive = counts[:, 1].sum()
        remedy = ""
        if goal.cost_ratio:
            remedy = "a cost ratio nearer to 1, or "
        elif goal.objective == "error":
            remedy = "the objective balanced_error, or "
        yield (
            "The model is nearly constant: it predicts the favourable outcome for "
            f"{flagged / counts.sum():.1%} of the training rows, and "
            f"{positive / counts.sum():.1%} have it. Such a model has little gap and little "
            f"use. Try {remedy}a larger max_gap."
        )


def _named(counts: np.ndarray, groups: Sequence[str], group: int) -> str:
    sizes = counts[group].sum(1).round().astype(int)
    return f"`{groups[group]}` ({sizes.sum():,} rows, {sizes.min():,} with its rarer label)"
