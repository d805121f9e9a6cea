"""The split into training, validation and test rows."""

import numpy as np
import pandas as pd

from fairteach.data.settings import SplitSettings
from fairteach.data.table import Table
from fairteach.errors import InputError


def assign_parts(n_rows: int, settings: SplitSettings, seed: int) -> np.ndarray:
    """Draw each row's part: "train", "validation" or "test".

    The validation rows are a share of those that the test rows leave. The draw sees no row's
    content, so test rows cannot influence it.
    """
    n_test = round(n_rows * settings.test)
    n_validation = round((n_rows - n_test) * settings.validation)
    n_train = n_rows - n_test - n_validation
    parts = np.repeat(["test", "validation", "train"], [n_test, n_validation, n_train])
    return np.random.default_rng(seed).permutation(parts)


def assign_units(unit: pd.Series, settings: SplitSettings, seed: int) -> np.ndarray:
    """Draw each row's part so that the rows of one unit, such as a person, stay together."""
    codes, units = pd.factorize(unit)
    return assign_parts(len(units), settings, seed)[codes]


def require_every_cell(rows: Table, part: str) -> None:
    """Refuse rows on which some group's true or false positive rate is undefined.

    The test part need only have every group. An empty cell there leaves a gap undefined, and the
    tables say so.
    """
    for group, counts_by_label in zip(rows.groups, rows.cell_sizes, strict=True):
        if part == "test" and not counts_by_label.any():
            raise InputError(
                f"No test row is in group `{group}`. Add some, or leave the group out."
            )
        if part != "test" and not counts_by_label.all():
            raise InputError(
                f"No {part} row of group `{group}` has label {counts_by_label.argmin()}, so the "
                "gap is undefined. Add rows, merge the group into another, or raise `min_group`."
            )
