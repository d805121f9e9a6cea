"""What a fit refuses, and its warnings: about its columns, and what its model falls short of."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from fairteach.data.columns import MIN_ROWS, Columns, FeatureEncoder
from fairteach.data.selection import MAX_CONSTRAINED, MAX_GROUPS
from fairteach.data.spelling import plain as plain_spelling
from fairteach.data.table import Table
from fairteach.data.typer import RawTable
from fairteach.data.vectors import vectors_among
from fairteach.errors import InputError
from fairteach.fit.constraints import BUDGET_SLACK, pair_variances
from fairteach.fit.settings import Goal, TeacherName
from fairteach.metrics.criteria import STRATA, gap, positive_rates
from fairteach.metrics.labels import BINARY

GIVEAWAY = 0.95  # the AUC from which one column is suspected of giving the label away
SUSPECT_ROWS = 500  # of each label, which put an AUC within 0.05
MIN_BAND = 20  # rows. Fewer may lie apart from the others by chance.
LEAST_SKILL = 0.05  # a plain model with less has none to lose
COPY = 0.95  # the share of wrong guesses that one column must save about another, to tell it
MISSED = "was not met on the training rows"
MAX_WIDTH = {"direct": 2100, "mix": 600}
MAX_CELLS = 200_000_000  # rows times width and, under `mix`, times groups
MAX_MIX_WORK = 5_000_000_000  # rows times groups times width squared: a step of its search


def require_teachable(
    goal: Goal, teacher: TeacherName, score: str | None, *, scores_pairs: bool
) -> None:
    """Refuse what a teacher cannot do. `scores_pairs` says if counterfactuals can get a `score`."""
    if teacher == "mix" and (score or goal.has_operating_point or goal.max_flips):
        raise InputError(
            "The teacher `mix` takes no flag rate, cost ratio, least ratio, limit on flips or "
            "given score. Use the teacher `direct`."
        )
    if goal.max_flips and score and not scores_pairs:
        raise InputError(
            "A limit on flips needs your model's score of each counterfactual, which a column "
            "cannot give. Teach without --score, or pass the model itself to GFTClassifier, as a "
            "FrozenEstimator."
        )


def require_within_limits(rows: Table, encoder: FeatureEncoder, teacher: TeacherName) -> None:
    """Refuse a table that is too wide or too long for the teacher."""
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


def unread_cells(raw: RawTable) -> Iterator[str]:
    """Name the columns of dates or durations in which some cells were taken as missing."""
    for name, remarks in raw.remarks.items():
        if "strays" in remarks:
            yield f"`{name}`: {remarks['times']} {remarks['strays']}"


def left_out(columns: Columns) -> Iterator[str]:
    """Name the columns that are not used, but for the constant ones."""
    in_vector = vectors_among([*columns.used, *columns.unused])
    for name, why in columns.unused.items():
        if why != "constant" and name not in in_vector:
            yield f"The column `{name}` is left out, as {why}."


def giveaways(rows: Table, score: str | None) -> Iterator[str]:
    """Name the columns that predict the label suspiciously well on their own.

    Where many positions of a vector do, or one of our own embeddings, the task is only easy.
    """
    label = pd.Series(rows.label, rows.features.index)
    in_vector = vectors_among(rows.features.columns)
    aucs = {name: _auc_alone(rows.features[name], label) for name in _suspects(rows)}
    n_telling = Counter(in_vector.get(name) for name in aucs if aucs[name] >= GIVEAWAY)
    for name, auc in aucs.items():
        if name in in_vector and (name.endswith("]") or n_telling[in_vector[name]] > 1):
            continue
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


def _suspects(rows: Table) -> list[str]:
    """Name the columns that could be giveaways, by a sample of each label's rows."""
    order = np.random.default_rng(0).permutation(len(rows))
    by_label = [order[rows.label[order] == label][:SUSPECT_ROWS] for label in (0, 1)]
    sample = rows.take(np.concatenate(by_label))
    label = pd.Series(sample.label, sample.features.index)
    columns = sample.features.items()
    return [str(name) for name, values in columns if _auc_alone(values, label) >= GIVEAWAY - 0.1]


def _auc_alone(values: pd.Series, label: pd.Series) -> float:
    """Give a column's AUC in its better direction. Categories are ranked by their label's mean."""
    if values.dtype != float:
        values = label.groupby(values).transform("mean")
    n_positive = label.sum()
    mean_rank = values.rank().to_numpy() @ label.to_numpy() / n_positive
    return 0.5 + abs(mean_rank - (len(label) + 1) / 2) / (len(label) - n_positive)


def group_copies(features: pd.DataFrame, attributes: pd.DataFrame) -> list[str]:
    """Name the features that would show a hidden group, whose columns are `attributes`.

    Such a feature has the name of one of those, or says nothing but the group, as a code or a
    one-hot column does, or has a few values that each lie in one group, or is the number that the
    groups are bands of. One that only goes with the group is no copy.
    """
    names = {plain_spelling(name) for name in attributes if isinstance(name, str)}
    names = {name for name in names if not name.isdigit()}  # a position is no name
    parts = [pd.factorize(values)[0] for _, values in attributes.items()]
    whole = pd.MultiIndex.from_arrays(parts).factorize()[0]
    whole[np.min(parts, axis=0) < 0] = -1
    copies = []
    for name, values in features.items():
        codes, distinct = pd.factorize(values)
        is_copy = plain_spelling(str(name)) in names
        if len(distinct) <= MAX_GROUPS:
            is_copy |= _tells(whole, codes)
        if len(distinct) <= max(MAX_CONSTRAINED, 3 * whole.max()):
            is_copy |= any(_tells(codes, part) for part in parts)
        if values.dtype == float:
            is_copy |= any(_is_cut_into(values, part) for part in parts)
        if is_copy:
            copies.append(str(name))
    return copies


def shows_group(name: str) -> str:
    """Say that a column is left out as a copy of the hidden group."""
    return f"The column `{name}` is left out, as it would show the hidden group."


def names_people(name: str) -> str:
    """Say that a column is left out as an identifier that repeats."""
    return f"The column `{name}` is left out, as an identifier. Rows that share it count as one."


def _is_cut_into(values: pd.Series, group: np.ndarray) -> bool:
    """Say whether the groups are bands of these numbers, as `age > 40` makes them of `age`."""
    known = group >= 0
    bands = values[known].groupby(group[known]).agg(["min", "max", "count"])
    bands = bands[bands["count"] >= MIN_BAND].sort_values("min")
    ends_before_next = bands["max"].to_numpy()[:-1] < bands["min"].to_numpy()[1:]
    return len(bands) > 1 and bool(ends_before_next.all())


def _tells(first: np.ndarray, second: np.ndarray) -> bool:
    """Say whether one column of codes tells another, by Goodman and Kruskal's λ. -1 is missing."""
    known = (first >= 0) & (second >= 0)
    counts = np.zeros((first.max() + 2, second.max() + 2), int)
    np.add.at(counts, (first[known], second[known]), 1)
    wrong_without = counts.sum() - counts.sum(0).max()
    common = counts[counts.sum(1) >= MIN_ROWS]  # a value that few rows have tells them by chance
    wrong_with = counts.sum() - common.max(1, initial=0).sum()
    return bool(wrong_without > 0 and wrong_with <= (1 - COPY) * wrong_without)


def tied_scores(logits: np.ndarray, flag_rate: float) -> Iterator[str]:
    """Name the ties that keep a model from its budget. A logit above 0 flags a training row."""
    flagged = (logits > 0).mean()
    slack = max(BUDGET_SLACK, min(flag_rate / 10, 0.01))
    if abs(flagged - flag_rate) <= slack:
        return
    _, repeats = np.unique(-logits.round(9), return_counts=True)
    with_them = repeats.cumsum() / len(logits)
    without_them = (repeats.cumsum() - repeats) / len(logits)
    in_the_way = (with_them > min(flagged, flag_rate)) & (without_them < max(flagged, flag_rate))
    n_tied = repeats[in_the_way].max(initial=0)
    if n_tied > max(1, slack * len(logits)):
        yield (
            f"Tied scores keep the model from the flag rate of {flag_rate:.1%}: it flags "
            f"{flagged:.1%} of the training rows. {n_tied:,} rows near the cut-off "
            f"({n_tied / len(logits):.1%}) have the same score, and so the same decision. Give a "
            "finer score, more columns, or another flag rate."
        )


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
        f"The tolerance of {goal.max_gap:g} {MISSED}. This is the best "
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
            f"The least ratio of {goal.min_ratio:g} {MISSED}. This is the "
            f"best model found, with a ratio of {shares.min() / shares.max():.2f} there."
        )


def flip_shortcomings(flips: float, goal: Goal) -> list[str]:
    """Say so if the share of the training pairs that flip is above the goal's limit."""
    if goal.max_flips is None or flips <= goal.max_flips:
        return []
    return [
        f"The limit on flips of {goal.max_flips:g} {MISSED}. This is the "
        f"best model found, and a share of {flips:.3g} of its decisions flips there."
    ]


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
    looser = _limits(goal) + (" or a lower min_ratio" if goal.min_ratio else "")
    remedy = "merge it with another, " if len(groups) > 2 else ""
    yield (
        "Most of the plain model's skill is lost: the taught one keeps "
        f"{max(after / before, 0):.0%} of its lead over a constant model. The group whose rates "
        f"had furthest to move is {_named(counts, groups, furthest)}. Get more of its rows, or "
        f"columns that predict its label better, {remedy}or try a larger {looser}."
    )


def _nearly_constant(counts: np.ndarray, goal: Goal) -> Iterator[str]:
    if BINARY.nearly_constant(counts) and not goal.flag_rate:
        rarer = counts.sum((0, 1)).argmin()
        predicted = counts[:, :, rarer].sum()
        actual = counts[:, rarer].sum()
        remedy = ""
        if goal.cost_ratio:
            remedy = "a cost ratio nearer to 1, or "
        elif goal.objective == "error":
            remedy = "the objective balanced_error, or "
        yield (
            "The model is nearly constant: it predicts one of the labels for only "
            f"{predicted / counts.sum():.1%} of the training rows, and "
            f"{actual / counts.sum():.1%} have it. Such a model has little gap and little "
            f"use. Try {remedy}a larger {_limits(goal)}."
        )


def _limits(goal: Goal) -> str:
    if goal.max_flips is None:
        return "max_gap"
    return "max_gap or max_flips" if goal.limits_gap else "max_flips"


def _named(counts: np.ndarray, groups: Sequence[str], group: int) -> str:
    sizes = counts[group].sum(1).round().astype(int)
    return f"`{groups[group]}` ({sizes.sum():,} rows, {sizes.min():,} with its rarer label)"
