"""The ways in which `teach` holds rows out. None sees a label.

Each gives every row a fold: the fit that it is held out of, from 1, or 0 if it only trains.
"""

import numpy as np
import pandas as pd

from fairteach.data.settings import SplitSettings
from fairteach.data.table import assign_units
from fairteach.errors import InputError
from fairteach.metrics.intervals import deal_folds

SPLIT = SplitSettings(test=0.25, validation=0.2)
"""A quarter is held out. The rest trains the model, and is divided only to match the pipeline."""


def random_quarter(unit: np.ndarray, seed: int) -> np.ndarray:
    """Hold out a quarter of the units."""
    held_out = assign_units(pd.Series(unit), SPLIT, seed) == "test"
    if not held_out.any():
        raise InputError("There are too few rows, or values of --split-by, to hold some out.")
    return held_out.astype(int)


def draw_folds(unit: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Deal the units into folds."""
    codes, units = pd.factorize(unit)
    if len(units) < folds:
        raise InputError(f"There are too few rows, or values of --split-by, for {folds} folds.")
    return deal_folds(len(units), folds, seed)[codes] + 1


def latest_quarter(time: pd.Series) -> np.ndarray:
    """Hold out the latest rows: as near to a quarter as keeps rows of one time together."""
    codes, times = pd.factorize(time, sort=True)
    if len(times) < 2:
        raise InputError(f"All rows have the same `{time.name}`, so none is later than another.")
    later_share = 1 - np.bincount(codes).cumsum()[:-1] / len(codes)
    return (codes > np.abs(later_share - SPLIT.test).argmin()).astype(int)


def on_one_side(fold: np.ndarray, unit: np.ndarray, seed: int) -> np.ndarray:
    """Mark the rows to keep, so that no unit both trains a model and judges it.

    Such a unit loses its held-out rows. If under half of all those would remain, every other such
    unit loses its training rows instead.
    """
    held_out = fold > 0
    on_both_sides = np.intersect1d(unit[held_out], unit[~held_out])
    spans = np.isin(unit, on_both_sides)
    judging = on_both_sides[:0]
    if spans[held_out].mean() > 0.5:
        judging = np.random.default_rng(seed).permutation(on_both_sides)[::2]
    return ~spans | (held_out == np.isin(unit, judging))
