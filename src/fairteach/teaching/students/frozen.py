"""Images as rows of frozen features, so that a teacher can learn on a linear head."""

from dataclasses import replace

import numpy as np
import pandas as pd
from torch import nn

from fairteach.data.splits import require_every_cell
from fairteach.data.table import Table
from fairteach.teaching.students.training import predict_versions
from fairteach.teaching.tensor_versions import ImageVersions
from fairteach.training.device import Compute


def frozen_rows(
    body: nn.Module, table: Table, versions: ImageVersions, chosen: np.ndarray, compute: Compute
) -> tuple[Table, list[pd.DataFrame]]:
    """The `chosen` images' features, and those of their versions in each group.

    A whole network soon learns to spot an edit, and then draws little from it about real images.
    Frozen features cannot, so each version gets a flag. Without it, a mix that is fair for the
    head leaves much of the network's gap.
    """
    rows = table.take(chosen)
    require_every_cell(rows, "held-out")
    features = predict_versions(body, versions, chosen, compute)

    def frame(version: np.ndarray) -> pd.DataFrame:
        flags = np.eye(rows.n_groups)[version] * (version != rows.group)[:, None]
        columns = np.hstack([features[version, np.arange(len(rows))], flags])
        return pd.DataFrame(columns, rows.features.index).rename(columns=str)

    frames = [frame(np.full(len(rows), group)) for group in range(rows.n_groups)]
    return replace(rows, features=frame(rows.group)), frames
