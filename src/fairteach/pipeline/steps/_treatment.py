"""What the audits of our own generators share."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fairteach.data.table import Table
from fairteach.metrics.sample_audit import LARGEST, audit_samples


def write_treatment(
    path: Path,
    rows: Table,
    versions: Sequence[pd.DataFrame],
    max_samples: int,
    variant: str,
    seed: int,
) -> None:
    """Each group's real rows are compared with the rows that were moved into it."""
    stacked, into = pd.concat(versions, ignore_index=True), np.repeat(rows.groups, len(rows))
    real = into == np.tile(rows.group_names, rows.n_groups)
    found = audit_samples(
        stacked[real],
        stacked[~real],
        real_groups=into[real],
        generated_groups=into[~real],
        max_samples=max_samples,
        random_state=seed,
    )
    values = (
        found.by_group[list(LARGEST)].melt(var_name="measure", ignore_index=False).reset_index()
    )
    values.join(found.gaps, on="measure").assign(variant=variant, seed=seed).to_parquet(path)
