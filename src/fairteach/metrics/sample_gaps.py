"""From each group's measures to their intervals, and to the deltas of EGT."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from fairteach.metrics.divergences import Measured
from fairteach.metrics.rates import ALPHA

DIVERGENCES = ["js", "tv", "kl", "reverse_kl"]
LARGEST = {
    "js": np.log(2),
    "tv": 1,
    "kl": np.inf,
    "reverse_kl": np.inf,
    "precision": 1,
    "recall": 1,
}
TESTED = LARGEST | {"kernel": np.inf}
MEASURES = TESTED | {"frechet": np.inf}
"""Each measure's largest value. Fréchet's bias differs by group, so it gets no test."""


def summarise(found: list[Measured], floors: list[Measured]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A line for each group, and a line for each measure."""
    columns, lines = {}, {}
    for name, largest in MEASURES.items():
        value, error = np.transpose([measured[name] for measured in found])
        floor, floor_error = np.transpose([measured[name] for measured in floors])
        columns[name] = value
        columns[f"{name}_low"] = (np.where(np.isinf(error), 0, value) - 1.96 * error).clip(0)
        columns[f"{name}_high"] = (value + 1.96 * error).clip(0, largest)
        columns[f"{name}_floor"] = floor
        known = floor[~np.isnan(floor)]
        line = lines[name] = _delta(value, error, largest)
        line["floor"] = np.ptp(known) if len(known) > 1 else np.nan
        if name in ("precision", "recall") and len(known) == len(floor):
            # What a perfect generator scores depends on the shape of the group.
            line["p_value"] = _delta(value - floor, np.hypot(error, floor_error), 1)["p_value"]
        if name in TESTED and line["delta"] <= line["floor"]:  # real samples did as much
            line.update(low=0.0, p_value=1.0)
    gaps = pd.DataFrame.from_dict(lines, orient="index").rename_axis("measure")
    family = gaps.loc[DIVERGENCES]  # extended EGT asks for a small delta in all of them
    gaps.loc["extended"] = family.max(skipna=False)
    gaps.loc["extended", "p_value"] = np.minimum(
        len(family) * family["p_value"].min(skipna=False), 1
    )
    first = [*MEASURES, *(name for name in columns if name not in MEASURES)]
    return pd.DataFrame(columns)[first], gaps


def _delta(value: np.ndarray, error: np.ndarray, largest: float) -> dict[str, float]:
    """The largest difference of two groups. Its interval and test are corrected for the pairs."""
    a, b = np.transpose(list(combinations(range(len(value)), 2)))
    noise = np.hypot(error[a], error[b])
    reach = -ndtri(ALPHA / 2 / len(a)) * noise
    with np.errstate(invalid="ignore"):
        difference = np.where(value[a] == value[b], 0, np.abs(value[a] - value[b]))
    known = np.where(np.isinf(noise), 0, difference)
    return {
        "delta": difference.max(),
        "low": (known - reach).max().clip(0),
        "high": (difference + reach).max().clip(max=largest),
        "p_value": np.minimum(2 * len(a) * ndtr(-(known / (noise + 1e-12)).max()), 1),
    }
