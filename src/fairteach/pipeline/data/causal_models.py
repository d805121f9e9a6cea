"""Non-linear causal models whose true counterfactuals are known.

Each draws all of its noise first, so `move_to` gives the same people in another group. Each has a
`decide`: a fixed rule that never sees the group.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr
from scipy.stats import poisson

Columns = dict[str, np.ndarray]


class Simulation(NamedTuple):
    shares: list[float]
    """Of the groups."""
    columns: Callable[[np.ndarray, np.ndarray], Columns]
    """From each row's advantage, 0 to 1, and [source, row] of standard normal noise."""
    decide: Callable[[pd.DataFrame], pd.Series]

    def rows(self, n_rows: int, seed: int, move_to: int | None = None) -> pd.DataFrame:
        """The columns come in alphabetical order, which is not the causal one."""
        rng, n_groups = np.random.default_rng(seed), len(self.shares)
        group, noise = rng.choice(n_groups, n_rows, p=self.shares), rng.normal(size=(16, n_rows))
        if move_to is not None:
            group = np.full(n_rows, move_to)
        columns = self.columns(group / (n_groups - 1), noise)
        return pd.DataFrame(columns | {"group": np.array(list("abc"))[group]}).sort_index(axis=1)


def _choose(names: list[str], logits: list[np.ndarray], noise: np.ndarray) -> np.ndarray:
    gumbel = -np.log(-np.log(ndtr(noise)))
    return np.array(names)[(np.array(logits) + gumbel).argmax(0)]


def _lending(a: np.ndarray, e: np.ndarray) -> Columns:
    """Multiplicative noise, a category in the middle of the chain, and a hurdle at zero."""
    age = (20 + 45 * ndtr(e[0])).round()
    t = (age - 42) / 13
    school = (12 + 1.5 * a + 0.6 * np.tanh(t) + 2 * e[1]).round().clip(6, 20)
    s = (school - 12.7) / 2
    job = _choose(
        ["clerk", "manual", "expert"], [0 * a, 0.8 * a - 0.8 * s, s + 0.5 * a - 0.5], e[2:5]
    )
    level = 0.15 * s - 0.12 * t**2 + 0.3 * (job == "expert") + a * (0.2 + 0.12 * t)
    income = np.exp(10.3 + level + 0.3 * e[5]).round()
    rich = np.log(income) - 10.4
    saves = ndtr(e[6]) < expit(-0.6 + 1.5 * rich + 0.4 * a)
    savings = np.where(saves, np.exp(8 + 0.9 * rich + 0.3 * t + 0.6 * e[7]), 0).round()
    hours = (38 + 4 * a * (job == "manual") + 3 * np.sin(2 * t) + (3 + 2 * a) * e[8]).round()
    region = _choose(["north", "south", "west"], [0 * a] * 3, e[9:12])
    return {
        "age": age,
        "school": school,
        "job": job,
        "income": income,
        "savings": savings,
        "hours": hours,
        "region": region,
    }


def _lend(x: pd.DataFrame) -> pd.Series:
    points = 2 * np.log(x["income"] / 33000) + 0.08 * np.log1p(x["savings"]) + 0.15 * x["school"]
    return points + 0.05 * (x["hours"] - 39) * (x["age"] > 35) + 0.3 * (x["job"] == "expert") > 2.5


def _clinic(a: np.ndarray, e: np.ndarray) -> Columns:
    """Three unequal groups, skewed and uneven noise, a count, and a floor at zero."""
    age = (50 + 12 * e[0]).round()
    t, city = (age - 50) / 12, e[1] > 0.3
    weight = (75 + 9 * a + 4 * t * (1 - 2 * a) - 3 * city - 7 * np.log(ndtr(e[2]))).round(1)
    w = (weight - 85) / 9
    pressure = (125 + 12 * np.tanh(w) + 4 * t * np.tanh(w) + (6 + 2 * np.abs(t)) * e[3]).round()
    p = (pressure - 125) / 12
    visits = poisson.ppf(ndtr(e[4]), np.exp(0.8 + 0.35 * p - 0.4 * a))
    cost = np.maximum(200 * (0.3 * visits + 0.5 * p + 0.7 * a - 0.9 + 0.8 * e[5]), 0).round(2)
    plan = _choose(["basic", "plus"], [0 * a, cost / 200 + a - 1], e[6:8])
    return {
        "age": age,
        "city": city,
        "weight": weight,
        "pressure": pressure,
        "visits": visits,
        "cost": cost,
        "plan": plan,
    }


def _refer(x: pd.DataFrame) -> pd.Series:
    return x["cost"] / 200 + (x["pressure"] - 125) / 15 + (x["weight"] - 85) * x["age"] / 800 > 0.8


def _admissions(a: np.ndarray, e: np.ndarray) -> Columns:
    """A category as the first cause, a hidden common cause, a wave, and a squashed outcome."""
    track = _choose(["arts", "maths", "trade"], [0.5 - a, 0.9 * a - 0.2, 0 * a], e[0:3])
    maths, means, talent = track == "maths", e[3], e[4]
    study = (6 + 2.5 * maths + 1.5 * a * (means > 0) + 4 * ndtr(e[5]) + means).round(1)
    s = (study - 9.2) / 2.2
    test = (500 + 45 * s + 25 * np.sin(2 * s) + 35 * a + 30 * talent + 20 * e[6]).round()
    essay = 100 * expit(0.5 * talent + 0.4 * s * means + 0.7 * a * ~maths + 0.4 * e[7])
    helped = ndtr(e[8]) < expit(means + 1.2 * a - 1)
    tutoring = np.where(helped, -10 * (1 + a) * np.log(ndtr(e[9])), 0).round(1)
    return {
        "track": track,
        "means": means,
        "study": study,
        "test": test,
        "essay": essay,
        "tutoring": tutoring,
    }


def _admit(x: pd.DataFrame) -> pd.Series:
    return (x["test"] - 515) / 70 + (x["essay"] - 55) / 20 + np.sqrt(x["tutoring"]) / 8 > 0.6


SIMULATIONS = {
    "lending": Simulation([0.5, 0.5], _lending, _lend),
    "clinic": Simulation([0.5, 0.3, 0.2], _clinic, _refer),
    "admissions": Simulation([0.35, 0.65], _admissions, _admit),
}
