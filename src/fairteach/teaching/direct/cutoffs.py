"""A cut-off for each group, by exact counts. It serves where ties defeat a smoothed search."""

from itertools import combinations

import numpy as np

from fairteach.teaching.direct.constraints import Constraints
from fairteach.teaching.direct.rows import Rows

NEAREST, SWEEPS = 32, 3


def cuts_between(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every cut that leaves tied rows on one side, and the share of the rows above it."""
    values, repeats = np.unique(logits.astype(float), return_counts=True)
    cuts = np.concatenate([values[:1] - 1, (values[:-1] + values[1:]) / 2, values[-1:] + 1])
    return cuts, 1 - np.append(0, repeats.cumsum()) / len(logits)


def best_cutoffs(
    rows: Rows, logits: np.ndarray, prices: np.ndarray, limits: Constraints
) -> np.ndarray:
    """By group, near 0: those with the least error plus breach. Two groups move at a time."""
    sizes, cutoffs = rows.sizes, np.zeros(rows.n_groups)
    flagged = rows.counts(logits)[..., 1] / sizes.clip(1)
    choices = [
        _choices(logits[rows.group == g], rows.label[rows.group == g]) for g in range(rows.n_groups)
    ]
    for a, b in [*combinations(range(rows.n_groups), 2)] * SWEEPS:
        (cuts_a, shares_a), (cuts_b, shares_b) = choices[a], choices[b]
        tried = np.tile(flagged, (len(cuts_a), len(cuts_b), 1, 1))
        tried[:, :, a], tried[:, :, b] = shares_a[:, None], shares_b
        losses = (tried * sizes).sum(2) @ prices + limits.breach(tried)
        i, j = np.unravel_index(losses.argmin(), losses.shape)
        flagged, cutoffs[[a, b]] = tried[i, j], (cuts_a[i], cuts_b[j])
    return cutoffs


def _choices(logits: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One group's cuts nearest to 0, and the share of each label above each."""
    cuts, _ = cuts_between(logits)
    cuts = cuts[np.abs(cuts).argsort()[:NEAREST]]
    return cuts, np.column_stack([(logits[label == y] > cuts[:, None]).mean(1) for y in (0, 1)])
