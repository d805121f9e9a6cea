"""Error against gap over a range of tolerances, and which method is best at equal gap.

A run is a method with one student, tolerance and seed. A point is its mean over the seeds, and a
curve joins the points of all tolerances.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from fairteach.baselines.registry import METHODS, PLAIN, judged
from fairteach.errors import InputError
from fairteach.metrics.criteria import Criterion, Objective, error_rate, gap, nearly_constant
from fairteach.metrics.intervals import Interval, mean_over_splits
from fairteach.pipeline.evaluation.scores import as_columns

POINT = ["student", "method", "tolerance"]
FLAGS = ["random", "needs_group"]
"""Whether a classifier predicts at random, and whether it needs the group to predict."""
LEVELS = (1, 1.5, 2, 3, 4)
"""The gaps at which methods are compared, in noise floors."""
NEAR = 0.15
"""How far from a gap, as a share of it, a point may lie and still count as there."""
ROUNDING = 1e-12
HOLE = "no point near"
"""The verdict in place of a win that would rest on a hole in the peer's curve."""


def read_runs(paths: list[Path], criterion: Criterion, objective: Objective) -> pd.DataFrame:
    """Give the error and the gap of every run in the files, which are read one at a time."""
    scored = []
    for path in paths:
        predictions = pd.read_parquet(path, read_dictionary=["method", "student", "group"])
        if len(predictions):
            scored.append(score_runs(predictions, criterion, objective))
    return pd.concat(scored, ignore_index=True)


def score_runs(
    predictions: pd.DataFrame, criterion: Criterion, objective: Objective
) -> pd.DataFrame:
    """Give the error, the gap and the flags of each method, student, tolerance and seed."""
    keys = ["method", "student", "tolerance", "seed"]
    by_run = predictions.groupby(keys, dropna=False, sort=False, observed=True)
    group, groups = pd.factorize(predictions["group"])
    counts = np.zeros((by_run.ngroups, len(groups), 2, 2), int)
    np.add.at(counts, (by_run.ngroup(), group, predictions["label"], predictions["prediction"]), 1)

    gaps = []
    for run_counts in counts:
        has_rows = run_counts.any((1, 2))  # a split may lack a group
        gaps.append(gap(run_counts[has_rows], criterion))
    runs = by_run.head(1).reindex(columns=[*keys, *FLAGS]).reset_index(drop=True)
    runs = runs.astype({"method": str, "student": str, "tolerance": float})
    runs = runs.assign(
        error=error_rate(counts, objective), gap=gaps, nearly_constant=nearly_constant(counts)
    )
    return runs[[*keys, "error", "gap", *FLAGS, "nearly_constant"]]


def mean_points(runs: pd.DataFrame) -> pd.DataFrame:
    """Average over the seeds. A flag is 1 if any seed has it, and NaN if it is not known."""
    flags = runs.reindex(columns=[*FLAGS, "nearly_constant"]).astype(float)
    points = runs.assign(**flags).groupby(POINT, dropna=False, sort=False)
    means = points[["error", "gap"]].mean(skipna=False)
    return pd.concat([means, points[list(flags)].max()], axis=1).reset_index()


@dataclass(frozen=True)
class Curve:
    """The errors and gaps of one method with one student.

    Parameters
    ----------
    gaps : ndarray of shape (n_tolerances,)
        The mean gaps over the seeds.
    errors : ndarray of shape (n_tolerances, n_seeds)
        Each seed's errors.
    needs_group : bool
        Whether the method needs the group to predict.
    """

    gaps: np.ndarray
    errors: np.ndarray
    needs_group: bool = False

    @classmethod
    def of(cls, runs: pd.DataFrame) -> Self:
        """Make the curve from the runs of one method with one student."""
        errors = runs.pivot(index="tolerance", columns="seed", values="error").to_numpy()
        gaps = runs.pivot(index="tolerance", columns="seed", values="gap").to_numpy()
        return cls(gaps.mean(1), errors, bool(runs["needs_group"].eq(True).any()))

    @property
    def least_gap(self) -> float:
        """The least of the gaps that are defined."""
        return float(np.fmin.reduce(self.gaps))

    def errors_at(self, level: float) -> np.ndarray | None:
        """Give each seed's error for the best blend of two points with a mean gap up to `level`.

        Return None if no tolerance gets so low.
        """
        points = list(zip(self.gaps, self.errors, strict=True))
        blends = []
        for (tight_gap, tight_errors), (loose_gap, loose_errors) in product(points, repeat=2):
            if tight_gap <= level + ROUNDING:
                loose_share = 0
                if loose_gap > level + ROUNDING:
                    loose_share = (level - tight_gap) / (loose_gap - tight_gap)
                blends.append(tight_errors + (loose_errors - tight_errors) * loose_share)
        return min(blends, key=np.mean) if blends else None

    def has_hole_at(self, level: float) -> bool:
        """Say whether the curve passes `level` with no point near it.

        A blend of two distant points may be far worse than a point between them would be.
        """
        passes = (self.gaps > level).any()
        has_point_near = (abs(self.gaps - level) <= NEAR * level).any()
        return bool(passes and not has_point_near)


def curves_by_method(runs: pd.DataFrame) -> dict[str, Curve]:
    """Make each method's curve from one student's runs."""
    return {str(name): Curve.of(lines) for name, lines in runs.groupby("method", sort=False)}


def peer_curves(curves: Mapping[str, Curve], may_use_group: bool) -> dict[str, Curve]:
    """Leave out our teachers and the plain student, and a peer that needs a hidden group."""
    peers = {}
    for name, curve in curves.items():
        is_teacher = name in METHODS and METHODS[name].teacher
        is_allowed = may_use_group or not curve.needs_group
        if name != PLAIN and not is_teacher and is_allowed:
            peers[name] = curve
    return peers


def against_best(
    curve: Curve, peers: Mapping[str, Curve], level: float, test_share: float
) -> dict[str, Any]:
    """Compare a curve's error at a gap of `level` with that of the peer that has the least there.

    Return a line of a table: that peer, both errors, their paired difference, and a verdict.
    """
    errors = curve.errors_at(level)
    peer_errors = {}
    for name, peer_curve in peers.items():
        if (reached := peer_curve.errors_at(level)) is not None:
            peer_errors[name] = reached
    best = min(peer_errors, key=lambda name: peer_errors[name].mean(), default=None)

    difference = Interval(np.nan)
    if errors is None:
        verdict = "none gets there" if best is None else "only the peer gets there"
    elif best is None:
        verdict = "only ours gets there"
    else:
        difference = mean_over_splits(errors - peer_errors[best], test_share).within(-1, 1)
        verdict = _verdict(difference, peers[best].has_hole_at(level))
    return {
        "gap": level,
        "peer": best,
        "error": np.nan if errors is None else errors.mean(),
        "peer_error": np.nan if best is None else peer_errors[best].mean(),
        **as_columns(difference),
        "verdict": verdict,
    }


def _verdict(difference: Interval, peer_has_hole: bool) -> str:
    if np.isnan(difference.high):
        return "cannot tell"
    if difference.high < 0:
        return HOLE if peer_has_hole else "win"
    return "lose" if difference.low > 0 else "tie"


def compare_at_equal_gap(
    runs: pd.DataFrame, floor: float, test_share: float, gaps: Sequence[float] = ()
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Compare the judged methods with the peers, for each student and at several gaps.

    Parameters
    ----------
    runs : DataFrame
        The result of `score_runs`.
    floor : float
        The noise floor. No smaller gap is looked at.
    test_share : float
        The share of all rows that a split holds out.
    gaps : sequence of float
        Gaps to compare at, besides the multiples of the floor.

    Returns
    -------
    with_best : DataFrame
        Each judged method against the best peer.
    with_each : DataFrame
        The first of them, which is `direct` if it was run, against each peer.
    """
    _require_same_seeds(runs)
    methods = sorted(judged(runs["method"].unique()), key=lambda name: name != "direct")
    if not methods:
        raise InputError("The frontier has only peers. Turn `direct` or `frontier.tuned_mix` on.")

    with_best = []
    with_each = []
    for student, student_runs in runs.groupby("student", sort=False):
        curves = curves_by_method(student_runs)
        levels: list[float] = []
        for method in methods:
            if method not in curves:
                continue
            curve = curves[method]
            peers = peer_curves(curves, may_use_group=curve.needs_group)
            peers.pop(method, None)  # a user's method is a peer of all but itself
            if not levels:  # the first method sets them for all
                levels = _levels(curve, peers.values(), floor, gaps)
            key = {"student": student, "method": method}
            for level in levels:
                with_best.append(key | against_best(curve, peers, level, test_share))
            if method == methods[0]:
                for level, peer in product(levels, peers):
                    line = against_best(curve, {peer: peers[peer]}, level, test_share)
                    with_each.append(key | line | {"peer": peer})
    return pd.DataFrame(with_best), pd.DataFrame(with_each, columns=list(with_best[0]))


def _require_same_seeds(runs: pd.DataFrame) -> None:
    n_seeds = runs.groupby(POINT, dropna=False)["seed"].nunique()
    if n_seeds.min() < runs["seed"].nunique():
        student, method, tolerance = n_seeds.idxmin()
        raise InputError(
            f"{method} with the student {student} lacks some seeds at tolerance {tolerance:g}. "
            "Give every seed the same tolerances, or none."
        )


def _levels(
    curve: Curve, peers: Iterable[Curve], floor: float, gaps: Sequence[float]
) -> list[float]:
    """List the multiples of the floor, the least gap that both sides reach, and `gaps`."""
    least_of_peers = min((peer.least_gap for peer in peers), default=0)
    levels = [times * floor for times in LEVELS]
    levels.append(max(floor, curve.least_gap, least_of_peers))
    levels += [level for level in gaps if level >= floor]
    by_printed_value = {round(level, 3): level for level in levels}  # so that none print alike
    return sorted(by_printed_value.values())
