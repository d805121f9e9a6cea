"""Is the verdict of `teach` reached, and does its bound hold for the model that is stored?

Every run has the default settings, apart from those that its kind of table names. The true gap
comes from 400,000 fresh rows of `simulate`, or from the other simulation's own probabilities.

    python benchmarks/verdicts.py [reached|holds] [RUNS OF EACH KIND] [FIRST SEED]
"""

import sys
import warnings
from dataclasses import dataclass
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
from scipy.special import expit

import fairteach
from fairteach.api.teach import TeachResult
from fairteach.data.simulate import simulate
from fairteach.errors import ShiftWarning
from fairteach.metrics.criteria import confusion, gap

KINDS = ["2 to 12 groups", "trees", "wide", "repeated people"]
SIGNALS = 8  # the columns that matter
FRESH_ROWS = 40_000


def judged(rows: pd.DataFrame, **options) -> TeachResult:
    """Teach without the curve and the flip test, which the verdict does not depend on."""
    with (
        mock.patch("fairteach.fit.trial.TOLERANCES", {"direct": []}),
        mock.patch("fairteach.fit.assessment.examine_flips", return_value="it is skipped"),
    ):
        return fairteach.teach(rows, **options)


def outcome(result: TeachResult, true_gap: float) -> dict:
    check = result.verdict.gap
    return {
        "met": result.verdict.met,
        "bound covers": not true_gap > check.measured.high,
        "falsely met": result.verdict.met and true_gap > check.limit,
        "true gap": true_gap,
        "bound": check.measured.high,
    }


@cache
def fresh_applicants() -> pd.DataFrame:
    return simulate(400_000, seed=999_999)


def on_applicants(seed: int, tolerance: float) -> dict:
    result = judged(simulate(20_000, seed), label="hired", group="team", max_gap=tolerance)
    fresh = fresh_applicants()
    team = (fresh["team"] == "b").to_numpy()
    counts = confusion(fresh["hired"].to_numpy(), result.model.predict(fresh), team, 2)
    return outcome(result, gap(counts, "equalized_odds"))


@dataclass(frozen=True)
class World:
    """Groups whose columns are shifted, so that the plain model is unfair."""

    shifts: np.ndarray
    """By [group, column]."""
    weights: np.ndarray
    interaction: float

    def table(self, group: np.ndarray, noise: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
        x = noise + self.shifts[group]
        chance = expit(x[:, :SIGNALS] @ self.weights + self.interaction * x[:, 0] * x[:, 1] - 0.5)
        return pd.DataFrame(x).add_prefix("x").assign(group=[f"g{g}" for g in group]), chance

    def true_gap(self, model, rng: np.random.Generator) -> float:
        noise = rng.normal(size=(FRESH_ROWS, self.shifts.shape[1]))
        counts = []
        for name in model.groups:
            rows, chance = self.table(np.full(FRESH_ROWS, int(name[1:])), noise)
            flagged = model.decision_function(rows) > 0
            counts.append(np.array([1 - chance, chance]) @ np.array([~flagged, flagged]).T)
        return gap(np.array(counts), "equalized_odds")


def in_a_world(seed: int, kind: str) -> dict:
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    n_groups = 2 + seed % (11 if kind == "2 to 12 groups" else 2)
    width = rng.choice([60, 200]) if kind == "wide" else SIGNALS
    shifts = np.zeros((n_groups, width))
    shifts[:, :SIGNALS] = 0.4 * rng.normal(size=(n_groups, SIGNALS))
    world = World(shifts, 0.6 * rng.normal(size=SIGNALS), interaction=kind == "trees")
    shares = np.arange(1, n_groups + 1) ** -rng.uniform(0, 1.5)
    n_people = rng.choice([4000, 16_000] if kind == "2 to 12 groups" else [2000, 5000])
    group = rng.choice(n_groups, n_people, p=shares / shares.sum())
    rows, chance = world.table(group, rng.normal(size=(n_people, width)))
    rows["y"] = (rng.random(n_people) < chance).astype(int)
    if kind == "repeated people":
        rows["patient_id"] = np.arange(n_people)
        rows = rows.loc[rows.index.repeat(rng.integers(1, 8, n_people))]
    student = "boosted_trees" if kind == "trees" else "logistic"
    tolerance = rng.choice([0.05, 0.1, 0.15])
    result = judged(rows, label="y", group="group", student=student, max_gap=tolerance)
    return outcome(result, world.true_gap(result.model, rng))


def study(part: str = "", runs: str = "50", first: str = "1000") -> bool:
    warnings.simplefilter("ignore", ShiftWarning)  # a true gap is measured one group at a time
    seeds = range(int(first), int(first) + int(runs))
    is_right = True
    if part != "holds":
        by_run = {(limit, s): on_applicants(s, limit) for limit in (0.05, 0.08) for s in seeds}
        means = summary(by_run)
        is_right &= (means["met"] >= 0.9).all()
    if part != "reached":
        means = summary({(kind, seed): in_a_world(seed, kind) for kind in KINDS for seed in seeds})
        is_right &= means["bound covers"].mean() >= 0.93 and means["falsely met"].mean() <= 0.05
    return is_right


def summary(by_run: dict) -> pd.DataFrame:
    means = pd.DataFrame(by_run).T.astype(float).groupby(level=0, sort=False).mean()
    print(means.round(3), flush=True)
    return means


if __name__ == "__main__" and not study(*sys.argv[1:]):
    sys.exit("A target is missed.")
