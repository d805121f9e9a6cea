"""Error against gap over a range of tolerances, and who is best at equal gap."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from fairteach.errors import InputError
from fairteach.evaluation.scores import is_nearly_constant
from fairteach.metrics.classification import Criterion, Objective, confusion, error_rate, gap
from fairteach.metrics.uncertainty import Estimate, mean_over_splits

OURS, PLAIN = "gft_tuned", "real"
POINT = ["student", "method", "tolerance"]
FLAGS = ["random", "needs_group"]
LEVELS = (1, 1.5, 2, 3, 4)  # the gaps at which methods are compared, in noise floors


def score_runs(
    predictions: pd.DataFrame, criterion: Criterion, objective: Objective
) -> pd.DataFrame:
    """One line for each method, student, tolerance and seed."""
    codes, _ = pd.factorize(predictions["group"])
    keys, lines = ["method", "student", "tolerance", "seed"], []
    for key, rows in predictions.assign(group=codes).groupby(keys, dropna=False, sort=False):
        label, prediction, group = rows[["label", "prediction", "group"]].to_numpy().T
        group, groups = pd.factorize(group)  # a split may leave a small group out
        counts = confusion(label, prediction, group, len(groups))
        scores = float(error_rate(counts, objective)), float(gap(counts, criterion))
        lines.append((*key, *scores, *rows.iloc[0].reindex(FLAGS), is_nearly_constant(rows)))
    columns = [*keys, "error", "gap", *FLAGS, "nearly_constant"]
    return pd.DataFrame(lines, columns=columns).astype({"tolerance": float})


def mean_points(runs: pd.DataFrame) -> pd.DataFrame:
    """The mean over the seeds. A flag is 1 if any seed has it, and NaN if it is not known."""
    flags = runs.reindex(columns=[*FLAGS, "nearly_constant"]).astype(float)
    points = runs.assign(**flags).groupby(POINT, dropna=False, sort=False)
    means = points[["error", "gap"]].mean(skipna=False)
    return pd.concat([means, points[list(flags)].max()], axis=1).reset_index()


def errors_at(runs: pd.DataFrame, level: float) -> np.ndarray | None:
    """Each seed's error, for the best blend of two tolerances whose mean gap is at most `level`.

    `runs` are those of one method and student. None if no tolerance gets so low.
    """
    errors, gaps = (
        runs.pivot(index="tolerance", columns="seed", values=v) for v in ("error", "gap")
    )
    points = list(zip(gaps.mean(axis=1, skipna=False), errors.to_numpy(), strict=True))
    blends = [
        tight + (loose - tight) * ((level - low) / (high - low) if high > level + 1e-12 else 0)
        for (low, tight), (high, loose) in product(points, repeat=2)
        if low <= level + 1e-12
    ]
    return min(blends, key=np.mean) if blends else None


def compare(runs: pd.DataFrame, floor: float, test_share: float) -> pd.DataFrame:
    """Ours against the best peer, for each student and level of the gap."""
    seeds = runs.groupby(POINT, dropna=False)["seed"].nunique()
    if seeds.min() < runs["seed"].nunique():
        student, method, tolerance = seeds.idxmin()
        raise InputError(
            f"{method} with the student {student} lacks some seeds at tolerance {tolerance:g}. "
            "Give every seed the same tolerances, or none."
        )
    lines = []
    for student, of_student in runs.groupby("student", sort=False):
        if OURS in set(of_student["method"]):
            rivals = _on_equal_terms(of_student)
            lines += [
                {"student": student, **_at(rivals, at, test_share)} for at in _levels(rivals, floor)
            ]
    return pd.DataFrame(lines)


def _on_equal_terms(runs: pd.DataFrame) -> pd.DataFrame:
    """Ours, and the peers that need the group no more than ours does."""
    needs = runs["needs_group"].eq(True).fillna(False).groupby(runs["method"]).any()
    return runs[runs["method"].isin(needs.index[needs <= needs[OURS]]) & (runs["method"] != PLAIN)]


def _levels(runs: pd.DataFrame, floor: float) -> list[float]:
    """Multiples of the floor, and the least gap that both sides reach. No two print alike."""
    gaps = runs.groupby(["method", "tolerance"], dropna=False)["gap"].mean()
    shared = gaps.groupby(gaps.index.get_level_values("method") == OURS).min().max()
    levels = sorted([times * floor for times in LEVELS] + [max(floor, shared)])
    return list({round(level, 3): level for level in levels}.values())


def _at(runs: pd.DataFrame, level: float, test_share: float) -> dict[str, Any]:
    reached = {
        str(method): errors
        for method, of_method in runs.groupby("method")
        if (errors := errors_at(of_method, level)) is not None
    }
    ours = reached.pop(OURS, None)
    peer = min(reached, key=lambda method: reached[method].mean(), default=None)
    change = Estimate(np.nan, np.nan, np.nan)
    if ours is None or peer is None:
        verdict = "only ours" if ours is not None else "only the peer" if peer else "none"
        verdict += " gets there"
    else:
        change = mean_over_splits(ours - reached[peer], test_share).within(-1, 1)
        verdict = "win" if change.high < 0 else "lose" if change.low > 0 else "tie"
        if np.isnan(change.high):
            verdict = "cannot tell"
    return {
        "gap": level,
        "peer": peer,
        "error": np.nan if ours is None else ours.mean(),
        "peer_error": np.nan if peer is None else reached[peer].mean(),
        **dict(zip(["difference", "low", "high"], change, strict=True)),
        "verdict": verdict,
    }
