"""Training, validation and test rows."""

import numpy as np
import pandas as pd

from fairteach.data.settings import SplitSettings
from fairteach.data.table import Table
from fairteach.errors import InputError


def assign_parts(n_rows: int, settings: SplitSettings, seed: int) -> np.ndarray:
    """Each row's part. The draw sees no row's content, so test rows cannot influence it."""
    n_test = round(n_rows * settings.test)
    n_validation = round((n_rows - n_test) * settings.validation)
    sizes = [n_test, n_validation, n_rows - n_test - n_validation]
    return np.random.default_rng(seed).permutation(
        np.repeat(["test", "validation", "train"], sizes)
    )


def assign_units(unit: pd.Series, settings: SplitSettings, seed: int) -> np.ndarray:
    """Each row's part, where rows of the same unit get the same."""
    codes, units = pd.factorize(unit)
    return assign_parts(len(units), settings, seed)[codes]


def require_every_cell(rows: Table, part: str) -> None:
    """Refuse rows on which some group's true or false positive rate is undefined."""
    if part == "test":  # an empty cell there leaves a gap undefined, and the tables say so
        if len(absent := np.array(rows.groups)[rows.cell_sizes.sum(1) == 0]):
            raise InputError(
                f"No test row is in group `{absent[0]}`. Add some, or leave the group out."
            )
    elif len(empty := np.argwhere(rows.cell_sizes == 0)):
        group, label = empty[0]
        raise InputError(
            f"No {part} row of group `{rows.groups[group]}` has label {label}, so the gap is "
            "undefined. Add rows, merge the group into another, or raise `min_group`."
        )
