"""How good counterfactual images are, by a judge that learnt from real images only."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fairteach.counterfactual.tabular.quality import probe_auc
from fairteach.data.table import Table


class Seen(NamedTuple):
    """What the judge makes of some images."""

    logits: np.ndarray
    """[image, output]: the label, then each group."""
    features: np.ndarray


def measure(rows: Table, versions: list[Seen], change: np.ndarray, seed: int) -> pd.DataFrame:
    """One line for each group, about the images that were moved into it.

    `versions` has all images as they would be in each group. `change` is [image, group]: the mean
    absolute change of a pixel, as a share of the range.

    `flipped`: the share that the judge puts in the new group.
    `label_kept_positive`, `label_kept_negative`: of those on which it saw the label before, or did
    not, the share on which it says the same.
    """
    before = np.stack([seen.logits[:, 0] > 0 for seen in versions], 1)
    before = before[np.arange(len(rows)), rows.group]
    lines = []
    for group, (name, seen) in enumerate(zip(rows.groups, versions, strict=True)):
        moved = rows.group != group
        kept = pd.Series((seen.logits[:, 0] > 0) == before)
        lines.append(
            {
                "group": name,
                "realism_auc": probe_auc(pd.DataFrame(seen.features), moved, seed),
                "flipped": (seen.logits[moved, 1:].argmax(1) == group).mean(),
                "label_kept_positive": kept[moved & before].mean(),
                "label_kept_negative": kept[moved & ~before].mean(),
                "pixel_change": change[moved, group].mean(),
                "images": moved.sum(),
                "positives": (moved & before).sum(),
            }
        )
    return pd.DataFrame(lines)
