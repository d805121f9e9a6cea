"""How many of each method's test decisions would change in another group."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from fairteach.data.table import Table

FLIPS = ["flipped", "column_only"]
Decide = Callable[[pd.DataFrame, np.ndarray], np.ndarray]
"""From features and groups to decisions."""


def flip_shares(decide: Decide, rows: Table, versions: list[pd.DataFrame]) -> dict[str, np.ndarray]:
    """For each row, the share of the other groups in which its decision differs.

    Each call has the rows in their own order, so a random method draws the same for each version.
    """
    before, stacked = decide(rows.features, rows.group), pd.concat(versions)
    flipped, column_only = [], []
    for shift in range(1, rows.n_groups):
        to = (rows.group + shift) % rows.n_groups
        flipped.append(decide(stacked.iloc[to * len(rows) + np.arange(len(rows))], to) != before)
        column_only.append(decide(rows.features, to) != before)
    return {"flipped": np.mean(flipped, 0), "column_only": np.mean(column_only, 0)}
