"""The classifier audit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairteach.errors import InputError
from fairteach.metrics import inputs
from fairteach.metrics.classification import confusion
from fairteach.metrics.criteria import CRITERIA, RATES, Definition
from fairteach.metrics.rates import Rates, spread, spread_bounds

SCORE_BINS = 10
PARTIAL = ("given", "by_score")  # rates whose strata need not hold every group


@dataclass(frozen=True)
class Audit:
    by_group: pd.DataFrame
    """Each group's confusion matrix and rates."""
    gaps: pd.DataFrame
    """Each criterion's difference between the groups, its 95 % interval, ratio and noise floor."""
    notes: list[str]
    """Why any value is undefined. Such a value is NaN."""

    @property
    def four_fifths(self) -> bool | None:
        """Whether every group's positive rate is at least 0.8 of the highest."""
        ratio = self.gaps["ratio"]["demographic_parity"]
        return None if np.isnan(ratio) else bool(ratio >= 0.8 - 1e-12)


def audit(
    y_true: Any,
    y_pred: Any,
    *,
    sensitive_features: Any,
    y_score: Any = None,
    given: Any = None,
    draws: int = 1000,
    random_state: int | None = 0,
) -> Audit:
    """Measure how differently a binary classifier treats some groups.

    `y_true` and `y_pred` are 0 or 1. With several columns in `sensitive_features`, the groups are
    their combinations. `y_score` adds balance and calibration. `given` holds the strata of
    conditional parity. `draws` is the number of resamples behind intervals and noise floors.
    """
    if draws < 1:
        raise InputError("draws must be at least 1.")
    attributes = inputs.as_frame(sensitive_features)
    inputs.require_aligned(
        y_true=y_true,
        y_pred=y_pred,
        sensitive_features=inputs.rows_of(sensitive_features, attributes),
        y_score=y_score,
        given=given if given is None else inputs.rows_of(given, inputs.as_frame(given)),
    )
    label, prediction = inputs.binary(y_true, "y_true"), inputs.binary(y_pred, "y_pred")
    group, groups = inputs.factorise(attributes)
    inputs.require_several(groups)
    rng, extra, columns = np.random.default_rng(random_state), {}, {}

    def within(stratum: np.ndarray, hit: np.ndarray) -> Rates:
        sizes = _sums(group, stratum, len(groups))
        return Rates.of_counts(
            _sums(group, stratum, len(groups), hit).astype(int), sizes, draws, rng
        )

    if given is not None:
        extra["given"] = within(inputs.factorise(inputs.as_frame(given), "stratum")[0], prediction)
    if y_score is not None:
        score = inputs.numbers(y_score, "y_score")
        bins = score_bins(score)
        extra["by_score"] = within(bins, label)
        for name, rows in {
            "mean_score_positive": label == 1,
            "mean_score_negative": label == 0,
        }.items():
            extra[name] = Rates.of_means(score[rows], group[rows], len(groups), draws, rng)
            columns[name] = extra[name].value[:, 0]
        if score.min() >= 0 and score.max() <= 1:
            residuals = np.abs(_sums(group, bins, len(groups), label - score)).sum(1)
            columns["calibration_error"] = residuals / np.bincount(group)
    found = audit_counts(
        confusion(label, prediction, group, len(groups)), groups, draws, rng, extra
    )
    return Audit(found.by_group.assign(**columns), found.gaps, found.notes)


def audit_counts(
    counts: np.ndarray,
    groups: pd.Index,
    draws: int,
    rng: np.random.Generator,
    extra: dict[str, Rates] | None = None,
) -> Audit:
    """`counts` is [group, label, prediction]. `extra` has rates that need more than those."""
    cells, rates, notes = counts.reshape(-1, 4), dict(extra or {}), []
    by_group = pd.DataFrame(cells, groups, ["tn", "fp", "fn", "tp"])[["tp", "fp", "fn", "tn"]]
    by_group.insert(0, "count", cells.sum(1))
    for name, (above, below, needed) in RATES.items():
        rates[name] = Rates.of_counts(cells @ above[:, None], cells @ below[:, None], draws, rng)
        by_group[name] = rates[name].value[:, 0]
        undefined = ", ".join(other for other in RATES if RATES[other][2] == needed)
        for group in groups[cells @ below == 0]:
            notes.append(
                f"Group `{inputs.name_of(group)}` has no {needed}, so its {undefined} and every "
                "gap that needs that are undefined."
            )
    for criterion, name in {"conditional_parity": "given", "calibration": "by_score"}.items():
        if name in rates and (empty := np.isnan(rates[name].value).any(0).sum()):
            notes.append(
                f"In {empty} strata of {criterion}, some group has no row and is left out."
            )
    lines = {
        criterion: _gap(definition, Rates.join([rates[name] for name in definition.rates]))
        for criterion, definition in CRITERIA.items()
        if set(definition.rates) <= set(rates)
    }
    gaps = pd.DataFrame.from_dict(lines, orient="index").rename_axis("criterion")
    if (gaps["ratio"].isna() & gaps["difference"].notna()).any():
        notes.append("A ratio is undefined where every group's rate is 0, or a mean is negative.")
    return Audit(by_group, gaps, list(dict.fromkeys(notes)))


def _gap(definition: Definition, rates: Rates) -> dict[str, Any]:
    present = ~np.isnan(rates.value)
    compared = present.sum(0) >= 2
    names = ["difference", "low", "high", "ratio", "relative", "noise_floor", "noise_floor_95"]
    if not (compared.any() if definition.rates[0] in PARTIAL else present.all()):
        return {"family": definition.family, **dict.fromkeys(names, np.nan)}
    value, resampled, fair = (array[..., compared] for array in rates)
    combine = np.sum if definition.summed else np.max
    low, high = spread_bounds(value, resampled)
    if not definition.rates[0].startswith("mean_score"):
        high = high.clip(max=1)
    chance = combine(spread(fair), -1)
    lowest, highest = np.fmin.reduce(value), np.fmax.reduce(value)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = np.where(lowest >= 0, lowest / highest, np.nan).min()
        relative = 1 / ratio - 1
    values = [combine(spread(value)), combine(low), combine(high), ratio, relative]
    values += [chance.mean(), np.quantile(chance, 0.95)]
    return {"family": definition.family, **dict(zip(names, values, strict=True))}


def _sums(
    group: np.ndarray, stratum: np.ndarray, n_groups: int, values: np.ndarray | None = None
) -> np.ndarray:
    """[group, stratum]: the sum of `values`, or the number of rows."""
    width = stratum.max() + 1
    return np.bincount(group * width + stratum, values, n_groups * width).reshape(-1, width)


def score_bins(score: np.ndarray) -> np.ndarray:
    """A few distinct scores are a bin each. Others are cut into tenths of the rows."""
    ordered = np.sort(score)
    edges = np.unique(ordered)
    if len(edges) > 2 * SCORE_BINS:
        edges = np.unique(ordered[np.arange(SCORE_BINS) * len(score) // SCORE_BINS])
    return np.searchsorted(edges, score, side="right") - 1
