"""Error against gap over a range of tolerances, and who is best at equal gap."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd

from fairteach.baselines.registry import METHODS, PLAIN, judged
from fairteach.errors import InputError
from fairteach.metrics.classification import Criterion, Objective, error_rate, gap, nearly_constant
from fairteach.metrics.intervals import Interval, mean_over_splits

POINT = ["student", "method", "tolerance"]
FLAGS = ["random", "needs_group"]
LEVELS = (1, 1.5, 2, 3, 4)  # the gaps at which methods are compared, in noise floors
NEAR = 0.15  # how far from a gap, as a share of it, a point may lie and still count as there
HOLE = "no point near"


def score_runs(
    predictions: pd.DataFrame, criterion: Criterion, objective: Objective
) -> pd.DataFrame:
    """One line for each method, student, tolerance and seed."""
    keys = ["method", "student", "tolerance", "seed"]
    by_run = predictions.groupby(keys, dropna=False, sort=False, observed=True)
    group, groups = pd.factorize(predictions["group"])
    cell = by_run.ngroup(), group, predictions["label"], predictions["prediction"]
    counts = np.zeros((by_run.ngroups, len(groups), 2, 2), int)
    np.add.at(counts, cell, 1)
    runs = by_run.head(1).reindex(columns=[*keys, *FLAGS]).reset_index(drop=True)
    runs = runs.astype({"method": str, "student": str, "tolerance": float}).assign(
        error=error_rate(counts, objective),
        gap=[gap(run[run.any((1, 2))], criterion) for run in counts],  # a split may lack a group
        nearly_constant=nearly_constant(counts),
    )
    return runs[[*keys, "error", "gap", *FLAGS, "nearly_constant"]]


def mean_points(runs: pd.DataFrame) -> pd.DataFrame:
    """The mean over the seeds. A flag is 1 if any seed has it, and NaN if it is not known."""
    flags = runs.reindex(columns=[*FLAGS, "nearly_constant"]).astype(float)
    points = runs.assign(**flags).groupby(POINT, dropna=False, sort=False)
    means = points[["error", "gap"]].mean(skipna=False)
    return pd.concat([means, points[list(flags)].max()], axis=1).reset_index()


@dataclass(frozen=True)
class Curve:
    """One method with one student."""

    gaps: np.ndarray
    """[tolerance]: means over the seeds."""
    errors: np.ndarray
    """[tolerance, seed]."""
    needs_group: bool = False

    @classmethod
    def of(cls, runs: pd.DataFrame) -> Self:
        errors, gaps = (
            runs.pivot(index="tolerance", columns="seed", values=name).to_numpy()
            for name in ("error", "gap")
        )
        return cls(gaps.mean(1), errors, bool(runs["needs_group"].eq(True).any()))

    @property
    def least_gap(self) -> float:
        return float(np.fmin.reduce(self.gaps))

    def errors_at(self, level: float) -> np.ndarray | None:
        """Each seed's error, for the best blend of two points whose mean gap is at most `level`.

        None if no tolerance gets so low.
        """
        points = list(zip(self.gaps, self.errors, strict=True))
        blends = [
            tight + (loose - tight) * ((level - low) / (high - low) if high > level + 1e-12 else 0)
            for (low, tight), (high, loose) in product(points, repeat=2)
            if low <= level + 1e-12
        ]
        return min(blends, key=np.mean) if blends else None

    def has_hole_at(self, level: float) -> bool:
        """A blend of two distant points may be far worse than a point between them would be."""
        return bool(
            (self.gaps > level).any() and not (abs(self.gaps - level) <= NEAR * level).any()
        )


def curves(runs: pd.DataFrame) -> dict[str, Curve]:
    """By method, from one student's runs."""
    return {str(name): Curve.of(own) for name, own in runs.groupby("method", sort=False)}


def peers_of(name: str, found: Mapping[str, Curve], may_use_group: bool) -> dict[str, Curve]:
    """All but `name` itself, our teachers and the plain student."""
    ours = {name, PLAIN, *(key for key, method in METHODS.items() if method.teacher)}
    return {
        key: curve
        for key, curve in found.items()
        if key not in ours and curve.needs_group <= may_use_group
    }


def against_best(
    ours: Curve, peers: Mapping[str, Curve], level: float, test_share: float
) -> dict[str, Any]:
    """The error of `ours` at a gap of `level`, minus that of the peer with the least there."""
    reached = {
        name: errors
        for name, curve in peers.items()
        if (errors := curve.errors_at(level)) is not None
    }
    own = ours.errors_at(level)
    peer = min(reached, key=lambda name: reached[name].mean(), default=None)
    change = Interval(np.nan, np.nan, np.nan)
    if own is None or peer is None:
        verdict = "only ours" if own is not None else "only the peer" if peer else "none"
        verdict += " gets there"
    else:
        change = mean_over_splits(own - reached[peer], test_share).within(-1, 1)
        if np.isnan(change.high):
            verdict = "cannot tell"
        elif change.high < 0:
            verdict = HOLE if peers[peer].has_hole_at(level) else "win"
        else:
            verdict = "lose" if change.low > 0 else "tie"
    return {
        "gap": level,
        "peer": peer,
        "error": np.nan if own is None else own.mean(),
        "peer_error": np.nan if peer is None else reached[peer].mean(),
        **dict(zip(["difference", "low", "high"], change, strict=True)),
        "verdict": verdict,
    }


def compare(
    runs: pd.DataFrame, floor: float, test_share: float, gaps: Sequence[float] = ()
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """By student and gap: each judged method against the best peer, and the first against each."""
    seeds = runs.groupby(POINT, dropna=False)["seed"].nunique()
    if seeds.min() < runs["seed"].nunique():
        student, method, tolerance = seeds.idxmin()
        raise InputError(
            f"{method} with the student {student} lacks some seeds at tolerance {tolerance:g}. "
            "Give every seed the same tolerances, or none."
        )
    names = sorted(judged(runs["method"].unique()), key=lambda name: name != "direct")
    if not names:
        raise InputError("The frontier has only peers. Turn `direct` or `frontier.tuned_mix` on.")
    best, each = [], []
    for student, of_student in runs.groupby("student", sort=False):
        found, levels = curves(of_student), None
        for name in (name for name in names if name in found):
            ours, peers = found[name], peers_of(name, found, found[name].needs_group)
            levels = levels or _levels(ours, peers.values(), floor, gaps)
            line = {"student": student, "method": name}
            best += [line | against_best(ours, peers, at, test_share) for at in levels]
            if name == names[0]:
                each += [
                    line | against_best(ours, {peer: peers[peer]}, at, test_share) | {"peer": peer}
                    for at, peer in product(levels, peers)
                ]
    return pd.DataFrame(best), pd.DataFrame(each, columns=list(best[0]))


def _levels(
    ours: Curve, peers: Iterable[Curve], floor: float, gaps: Sequence[float]
) -> list[float]:
    """Multiples of the floor, the least gap that both sides reach, and `gaps`. None print alike."""
    shared = max(floor, ours.least_gap, min((peer.least_gap for peer in peers), default=0))
    levels = [*(times * floor for times in LEVELS), shared, *(at for at in gaps if at >= floor)]
    return sorted({round(level, 3): level for level in levels}.values())
