"""Simulated data whose true counterfactuals are known: three non-linear tables, and small images.

Each model draws all of its noise first, so `move_to` gives the same people in another group. In
the equations of the tables, `a` is a row's advantage, from 0 in the first group to 1 in the last,
and `e[i]` is its i-th source of standard normal noise.
"""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image
from scipy.special import expit, ndtr
from scipy.stats import poisson

from fairteach.data.simulate import simulate
from fairteach.data.table import Table

ColumnValues = dict[str, np.ndarray]
GROUP_NAMES = np.array(["a", "b", "c"])
N_NOISE_SOURCES = 16
LABEL_NOISE = 0.35  # the scale of the logistic noise on a merit: about a quarter of its spread


class CausalModel(NamedTuple):
    """A simulated population, and a decision about its people.

    Attributes
    ----------
    shares : list of float
        Each group's share of the rows.
    equations : callable
        Gives the columns, from the advantage `a` and the noise `e`.
    merit : callable
        A score that never sees the group. It is centred on a fixed rule's cut-off.
    """

    shares: list[float]
    equations: Callable[[np.ndarray, np.ndarray], ColumnValues]
    merit: Callable[[pd.DataFrame], pd.Series]

    def decide(self, rows: pd.DataFrame) -> pd.Series:
        """Apply the fixed rule."""
        return self.merit(rows) > 0

    def rows(self, n_rows: int, seed: int, move_to: int | None = None) -> pd.DataFrame:
        """Draw rows or, with `move_to`, the same people had they all been in that group.

        The columns come in alphabetical order, which is not the causal one.
        """
        rng = np.random.default_rng(seed)
        n_groups = len(self.shares)
        group = rng.choice(n_groups, n_rows, p=self.shares)
        noise = rng.normal(size=(N_NOISE_SOURCES, n_rows))
        if move_to is not None:
            group = np.full(n_rows, move_to)
        columns = self.equations(group / (n_groups - 1), noise)
        return pd.DataFrame(columns | {"group": GROUP_NAMES[group]}).sort_index(axis=1)


def _choose(logits: dict[str, np.ndarray], noise: np.ndarray) -> np.ndarray:
    """Draw a category for each row by the Gumbel-max trick, with one source of noise for each."""
    gumbel = -np.log(-np.log(ndtr(noise)))
    chosen = (np.array(list(logits.values())) + gumbel).argmax(axis=0)
    return np.array(list(logits))[chosen]


def _lending(a: np.ndarray, e: np.ndarray) -> ColumnValues:
    """Model multiplicative noise, a category in the middle of the chain, and a hurdle at zero."""
    zero = np.zeros_like(a)
    age = (20 + 45 * ndtr(e[0])).round()
    z_age = (age - 42) / 13
    school = (12 + 1.5 * a + 0.6 * np.tanh(z_age) + 2 * e[1]).round().clip(6, 20)
    z_school = (school - 12.7) / 2
    job = _choose(
        {"clerk": zero, "manual": 0.8 * a - 0.8 * z_school, "expert": z_school + 0.5 * a - 0.5},
        e[2:5],
    )
    level = 0.15 * z_school - 0.12 * z_age**2 + 0.3 * (job == "expert") + a * (0.2 + 0.12 * z_age)
    income = np.exp(10.3 + level + 0.3 * e[5]).round()
    wealth = np.log(income) - 10.4
    saves = ndtr(e[6]) < expit(-0.6 + 1.5 * wealth + 0.4 * a)
    savings = np.where(saves, np.exp(8 + 0.9 * wealth + 0.3 * z_age + 0.6 * e[7]), 0).round()
    hours = (38 + 4 * a * (job == "manual") + 3 * np.sin(2 * z_age) + (3 + 2 * a) * e[8]).round()
    region = _choose({"north": zero, "south": zero, "west": zero}, e[9:12])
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
    points += 0.05 * (x["hours"] - 39) * (x["age"] > 35)
    points += 0.3 * (x["job"] == "expert")
    return points - 2.5


def _clinic(a: np.ndarray, e: np.ndarray) -> ColumnValues:
    """Model three unequal groups, skewed and uneven noise, a count, and a floor at zero."""
    age = (50 + 12 * e[0]).round()
    z_age = (age - 50) / 12
    city = e[1] > 0.3
    weight = (75 + 9 * a + 4 * z_age * (1 - 2 * a) - 3 * city - 7 * np.log(ndtr(e[2]))).round(1)
    strain = np.tanh((weight - 85) / 9)
    pressure = (125 + 12 * strain + 4 * z_age * strain + (6 + 2 * np.abs(z_age)) * e[3]).round()
    z_pressure = (pressure - 125) / 12
    visits = poisson.ppf(ndtr(e[4]), np.exp(0.8 + 0.35 * z_pressure - 0.4 * a))
    need = 0.3 * visits + 0.5 * z_pressure + 0.7 * a - 0.9 + 0.8 * e[5]
    cost = np.maximum(200 * need, 0).round(2)
    plan = _choose({"basic": np.zeros_like(a), "plus": cost / 200 + a - 1}, e[6:8])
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
    risk = x["cost"] / 200 + (x["pressure"] - 125) / 15 + (x["weight"] - 85) * x["age"] / 800
    return risk - 0.8


def _admissions(a: np.ndarray, e: np.ndarray) -> ColumnValues:
    """Model a category as the first cause, a hidden common cause, a wave, and a squashed grade."""
    track = _choose({"arts": 0.5 - a, "maths": 0.9 * a - 0.2, "trade": np.zeros_like(a)}, e[0:3])
    maths = track == "maths"
    means = e[3]
    talent = e[4]
    study = (6 + 2.5 * maths + 1.5 * a * (means > 0) + 4 * ndtr(e[5]) + means).round(1)
    z_study = (study - 9.2) / 2.2
    test = 500 + 45 * z_study + 25 * np.sin(2 * z_study) + 35 * a + 30 * talent + 20 * e[6]
    essay = 100 * expit(0.5 * talent + 0.4 * z_study * means + 0.7 * a * ~maths + 0.4 * e[7])
    tutored = ndtr(e[8]) < expit(means + 1.2 * a - 1)
    tutoring = np.where(tutored, -10 * (1 + a) * np.log(ndtr(e[9])), 0).round(1)
    return {
        "track": track,
        "means": means,
        "study": study,
        "test": test.round(),
        "essay": essay,
        "tutoring": tutoring,
    }


def _admit(x: pd.DataFrame) -> pd.Series:
    merit = (x["test"] - 515) / 70 + (x["essay"] - 55) / 20 + np.sqrt(x["tutoring"]) / 8
    return merit - 0.6


SIMULATIONS = {
    "lending": CausalModel([0.5, 0.5], _lending, _lend),
    "clinic": CausalModel([0.5, 0.3, 0.2], _clinic, _refer),
    "admissions": CausalModel([0.35, 0.65], _admissions, _admit),
}


def simulated_rows(name: str, n_rows: int, seed: int, move_to: int | None = None) -> Table:
    """Draw labelled rows of `hiring` or of one of `SIMULATIONS`, or their true counterfactuals."""
    if name == "hiring":
        rows = simulate(n_rows, seed, move_to=move_to)
        label = rows.pop("hired")
        group = rows.pop("team")
    else:
        model = SIMULATIONS[name]
        rows = model.rows(n_rows, seed, move_to)
        noise = np.random.default_rng([seed, 1]).logistic(scale=LABEL_NOISE, size=n_rows)
        label = model.merit(rows) + noise > 0
        group = rows.pop("group")
    numbers = rows.select_dtypes(["number", "bool"])
    return Table.of(rows.astype(dict.fromkeys(numbers, float)), label, group)


SIDE = 32
COLOURS = {"cool": (0.2, 0.4, 0.9), "warm": (0.9, 0.4, 0.2)}


def draw(n_images: int, seed: int, move_to: int | None = None) -> tuple[np.ndarray, pd.DataFrame]:
    """Draw small images or, with `move_to`, the same ones had they all been in that group.

    The group is the colour of a disc. The label shows, with noise, as the brightness of a bar
    above it, and is commoner in the `warm` group, so a plain classifier leans on the colour.

    Returns
    -------
    images : ndarray of shape (n_images, 32, 32, 3)
        Bytes.
    attributes : DataFrame
        A name for each image's `file`, the label `bright`, the group `colour`, and whether the
        disc is `large`.
    """
    rng = np.random.default_rng(seed)
    group = rng.integers(2, size=n_images)
    label = rng.random(n_images) < np.where(group == 1, 0.75, 0.25)
    brightness = (0.5 + 0.3 * (label - 0.5) + rng.normal(0, 0.15, n_images)).clip(0, 1)
    background = rng.uniform(0.2, 0.5, n_images)
    large = rng.random(n_images) < 0.5
    row_shift, column_shift = rng.uniform(-2, 2, (2, n_images, 1, 1))
    if move_to is not None:
        group = np.full(n_images, move_to)

    row, column = np.mgrid[:SIDE, :SIDE]
    distance = np.hypot(row - 20 - row_shift, column - 16 - column_shift)
    radius = np.where(large, 8, 6)[:, None, None]
    disc = (radius - distance).clip(0, 1)[..., None]
    colour = np.array(list(COLOURS.values()))[group][:, None, None]
    images = disc * colour + (1 - disc) * background[:, None, None, None]
    images[:, 2:8, 4:28] = brightness[:, None, None, None]
    attributes = {
        "file": [f"{number:05}.png" for number in range(n_images)],
        "bright": label.astype(int),
        "colour": np.array(list(COLOURS))[group],
        "large": large.astype(int),
    }
    return (255 * images).round().astype(np.uint8), pd.DataFrame(attributes)


def write_archive(path: Path, n_images: int) -> None:
    """Write drawn images and their labels as a zip file that has the same bytes on every run."""
    images, attributes = draw(n_images, seed=0)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo("labels.csv"), attributes.to_csv(index=False))
        for name, image in zip(attributes["file"], images, strict=True):
            with archive.open(zipfile.ZipInfo(name), "w") as file:
                Image.fromarray(image).save(file, "PNG")
