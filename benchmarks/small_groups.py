"""Tables with 2 to 12 groups, most of them small: does the bound hold, and at what cost?

Each run teaches on three quarters of a table and states a bound on the gap from the rest, as
`fairteach teach --folds 1` does. The true error and gap come from the simulation's probabilities.

    python benchmarks/small_groups.py [direct|mix] [RUNS] [FIRST SEED]
"""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from fairteach.fit import fitting
from fairteach.fit.settings import Goal
from fairteach.fit.students import LogisticStudent
from fairteach.fit.terms import Terms
from fairteach.metrics.criteria import error_rate, gap

WIDTH, FRESH_ROWS = 8, 10_000


@dataclass(frozen=True)
class World:
    shares: np.ndarray
    weights: np.ndarray
    bias: float
    shifts: np.ndarray
    """[group, column]. If all are 0, a model that does not see the group is fair."""

    @classmethod
    def draw(cls, rng: np.random.Generator, n_groups: int, alike: bool, rare: bool) -> "World":
        shares = np.arange(1, n_groups + 1) ** -rng.uniform(0.5, 2 if n_groups > 3 else 4)
        weights = rng.normal(size=WIDTH) * rng.uniform(0.25, 0.7)
        shifts = rng.normal(size=(n_groups, WIDTH)) * (0 if alike else 0.4)
        return cls(shares / shares.sum(), weights, -2.3 if rare else -0.5, shifts)

    def rows(
        self, group: np.ndarray, noise: np.ndarray
    ) -> tuple[pd.DataFrame, pd.Series, np.ndarray]:
        x = noise + self.shifts[group]
        names = pd.Series(np.array([f"g{g:02}" for g in range(len(self.shares))])[group])
        return pd.DataFrame(x).add_prefix("x"), names, expit(x @ self.weights + self.bias)

    def true_counts(self, flags, noise: np.ndarray) -> np.ndarray:
        """[group, label, prediction], as shares of all people."""
        counts = []
        for group, share in enumerate(self.shares):
            x, names, chance = self.rows(np.full(len(noise), group), noise)
            flagged = flags(x, names)
            counts.append(share * np.array([1 - chance, chance]) @ np.array([~flagged, flagged]).T)
        return np.array(counts) / len(noise)


def run(seed: int, teacher: str) -> dict:
    rng = np.random.default_rng(seed)
    n_groups, alike, rare = 2 + seed % 11, seed % 2 == 0, seed % 4 < 2
    world, n_rows = World.draw(rng, n_groups, alike, rare), rng.choice([3000, 8000, 20_000])
    codes = rng.choice(n_groups, n_rows, p=world.shares)
    x, group, chance = world.rows(codes, rng.normal(size=(n_rows, WIDTH)))
    label, held = pd.Series(rng.random(n_rows) < chance, dtype=int), np.arange(n_rows) % 4 == 0
    objective = "balanced_error" if rare else "error"
    goal = Goal(criterion="equalized_odds", max_gap=0.05, objective=objective)
    options = {"sees_group": True, "min_group": 30, "seed": seed, "teacher": teacher}
    taught = fitting.fit_model(
        x[~held], label[~held], group[~held], goal, student=LogisticStudent(), **options
    )
    model, terms = taught.model.knowing(group), Terms(goal, taught.rows.groups)
    rows = pd.DataFrame({"label": label[held], "group": group[held]})
    bound = terms.gap(terms.tally(rows, model.scores(x[held], group[held]) > 0.5)).high

    plain = LogisticRegression(class_weight="balanced" if rare else None).fit(
        x[~held], label[~held]
    )
    fresh = rng.normal(size=(FRESH_ROWS, WIDTH))
    ours = world.true_counts(lambda x, names: model.scores(x, names) > 0.5, fresh)
    theirs = world.true_counts(lambda x, _: plain.predict(x) == 1, fresh)
    constrained = [int(name[1:]) for name in taught.rows.groups]
    return {
        "seed": seed,
        "groups": n_groups,
        "rows": n_rows,
        "alike": alike,
        "bound": bound,
        "plain gap": gap(theirs[constrained], goal.criterion),
        "gap": gap(ours[constrained], goal.criterion),
        "points lost": 100 * (error_rate(ours, objective) - error_rate(theirs, objective)),
    }


def study(teacher: str = "direct", runs: str = "220", first: str = "1000") -> bool:
    found = pd.DataFrame([run(int(first) + each, teacher) for each in range(int(runs))])
    stated, lost = found.dropna(subset="bound"), found.query("alike")["points lost"]
    covered = (stated["gap"] <= stated["bound"]).mean()
    print(found.groupby("alike")[["plain gap", "gap", "points lost"]].agg(["mean", "max"]).round(3))
    print(
        f"The true gap is within the bound in {covered:.1%} of {len(stated)} runs (target: 93 %)."
    )
    print(
        f"{len(found) - len(stated)} more state no bound: a group has no held-out row of a label."
    )
    print(
        f"A plain model that is fair loses {lost.mean():.2f} points on average, {lost.max():.2f} "
        f"at most, and over 1 in {(lost > 1).sum()} of {len(lost)} runs."
    )
    is_mended = found.query("not alike")["gap"].mean() <= 0.08 and lost.mean() <= 0.05
    return covered >= 0.93 and (is_mended or teacher == "mix")


if __name__ == "__main__" and not study(*sys.argv[1:]):
    sys.exit("A target is missed.")
