"""What a taught model's scores show: AUC, calibration, other cut-offs, and what it relies on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fairteach.fit.terms import Terms, sampling_of
from fairteach.metrics.intervals import ALPHA, Interval, Z
from fairteach.metrics.sampling import INDEPENDENT, Sampling

TAUGHT_CUT_OFF = 0.5
FLAGGED_SHARES = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)
"""The shares of the rows that the other cut-offs flag."""
MOST_BINS = 10
ROWS_IN_A_BIN = 50


def auc(label: pd.Series, score: pd.Series, sampling: Sampling = INDEPENDENT) -> Interval:
    """Return the area under the ROC curve, with DeLong's interval, which adds up by unit."""
    n_ones = label.sum()
    n_zeros = len(label) - n_ones
    if not n_ones or not n_zeros:
        return Interval(np.nan)
    beaten = score.rank() - score.groupby(label).rank()  # rows of the other label; a tie is half
    value = float(beaten[label == 1].mean() / n_zeros)
    if min(n_ones, n_zeros) == 1:
        return Interval(value)
    deviations = beaten - beaten.groupby(label).transform("mean")
    influence = (deviations * (2 * label - 1)).to_numpy() / n_ones / n_zeros
    half = Z * np.linalg.norm(sampling.by_unit(influence))
    return Interval(value, value - half, value + half).within(0, 1)


@dataclass(frozen=True)
class CalibrationBins:
    """The mean probability and the share of label 1, in bins with equally many rows."""

    stated: list[float]
    observed: list[float]


@dataclass(frozen=True)
class GroupCalibration:
    """How well one group's probabilities match its labels."""

    auc: Interval
    stated: float
    """The mean probability."""
    observed: Interval
    """The share with label 1."""
    off: bool
    """Whether those two differ by more than chance allows, given the number of groups."""
    calibration_error: float
    precision: Interval
    bins: CalibrationBins


def calibration(rows: pd.DataFrame, terms: Terms) -> dict[str, GroupCalibration]:
    """Set each group's `probability` against its share with label 1."""
    z = -ndtri(ALPHA / 2 / rows["group"].nunique())
    members = {name: rows[rows["group"] == name] for name in terms.groups(rows)}
    return {name: _calibration(group, z) for name, group in members.items() if len(group)}


def _calibration(rows: pd.DataFrame, z: float) -> GroupCalibration:
    label = rows["label"]
    probability = rows["probability"]
    n_bins = np.clip(len(rows) // ROWS_IN_A_BIN, 1, MOST_BINS)
    bins = rows.groupby((probability.rank() - 1) * n_bins // len(rows))
    stated = bins["probability"].mean()
    observed = bins["label"].mean()
    sampling = sampling_of(rows)
    plausible = sampling.share(label.to_numpy(), z)
    flagged = rows["prediction"].to_numpy() == 1
    return GroupCalibration(
        auc=auc(label, rows["score"], sampling),
        stated=float(probability.mean()),
        observed=sampling.share(label.to_numpy()),
        off=not plausible.low <= probability.mean() <= plausible.high,
        calibration_error=float(np.average(abs(stated - observed), weights=bins.size())),
        precision=sampling.take(flagged).share(label.to_numpy()[flagged]),
        bins=CalibrationBins(stated.tolist(), observed.tolist()),
    )


@dataclass(frozen=True)
class CutOff:
    """What the model would do if every score above `cut_off` were flagged."""

    cut_off: float
    flag_rate: float
    error: float
    """Of the kind that was kept low."""
    gap: Interval
    not_met: bool
    """Whether the gap is surely above the tolerance."""

    @property
    def taught(self) -> bool:
        """Whether it is the model's own cut-off."""
        return self.cut_off == TAUGHT_CUT_OFF


def cut_offs(rows: pd.DataFrame, terms: Terms) -> list[CutOff]:
    """Try the model's cut-off and some others on its `score`, from the fewest flags to the most."""
    score = rows["score"].to_numpy()
    others = np.quantile(score, 1 - np.array(FLAGGED_SHARES), method="lower").tolist()
    by_flags: dict[int, CutOff] = {}
    for cut_off in [TAUGHT_CUT_OFF, *others]:
        tally = terms.binary_tally(rows, score > cut_off)
        counts = tally.counts
        n_flagged = int(counts[..., 1].sum())
        if cut_off != TAUGHT_CUT_OFF and (n_flagged == 0 or n_flagged in by_flags):
            continue
        gap = terms.gap(tally)
        by_flags[n_flagged] = CutOff(
            cut_off=cut_off,
            flag_rate=n_flagged / len(rows),
            error=terms.errors(counts)[terms.measure].item(),
            gap=gap,
            not_met=bool(gap.low > terms.goal.max_gap),
        )
    return [by_flags[n_flagged] for n_flagged in sorted(by_flags)]


def tolerance_curve(rows: pd.DataFrame, predictions: pd.DataFrame, terms: Terms) -> pd.DataFrame:
    """Tabulate the error that was kept low, the gap and the flag rate at each tolerance.

    `predictions` has a column for each tolerance.
    """
    points = []
    for tolerance in sorted(predictions.columns):
        prediction = predictions[tolerance]
        point = {
            "tolerance": tolerance,
            "error": terms.error(rows, prediction),
            "gap": terms.gap(terms.tally(rows, prediction)).value,
        }
        points.append(point | ({"flag_rate": prediction.mean()} if terms.is_binary else {}))
    return pd.DataFrame(points, dtype=float)


def permutation_importance(
    predict: Callable[[np.ndarray], np.ndarray],
    x: np.ndarray,
    blocks: Mapping[str, np.ndarray],
    min_change: float = 0,
) -> dict[str, float]:
    """Give, for each block of columns of `x`, the share of predictions that its shuffle changes.

    The largest share comes first. A number changes if it moves by more than `min_change`.
    """
    order = np.random.default_rng(0).permutation(len(x))
    x = x.copy(order="F")
    decisions = predict(x)
    changed = {}
    for name, columns in blocks.items():
        real = x[:, columns]
        x[:, columns] = real[order]
        changed[name] = float((np.abs(predict(x) - decisions) > min_change).mean())
        x[:, columns] = real
    return dict(sorted(changed.items(), key=lambda item: -item[1]))
