"""A small causal model whose true counterfactuals are known.

Each person has background factors that do not depend on the group. The group shifts `income` and
`hours`, and the odds of each `job`. It leaves `age` and `region` alone.
"""

import numpy as np
import pandas as pd

JOBS = np.array(["care", "office", "trade"])
REGIONS = np.array(["east", "north", "south"])


def simulate(n_rows: int, seed: int, n_groups: int = 2, move_to: int | None = None) -> pd.DataFrame:
    """The observed rows or, with `move_to`, the same people had they all been in that group."""
    rng = np.random.default_rng(seed)
    group = rng.integers(n_groups, size=n_rows)
    skill, drive, years, uniforms = rng.standard_normal((4, n_rows))
    taste = rng.gumbel(size=(n_rows, len(JOBS)))
    region = rng.choice(REGIONS, size=n_rows)
    if move_to is not None:
        group = np.full(n_rows, move_to)

    advantage = group / (n_groups - 1) - 0.5
    return pd.DataFrame(
        {
            "age": (45 + 8 * years).round(),
            "income": (50 + 10 * (0.8 * skill + 0.6 * years + 1.2 * advantage)).round(1),
            "hours": (38 + 5 * (drive - 0.8 * advantage)).round(1),
            "job": JOBS[(np.outer(advantage, [-1.5, 0, 1.5]) + taste).argmax(axis=1)],
            "region": region,
            "team": np.array(list("abcdefgh"))[group],
            "hired": (skill + 0.5 * drive + advantage + 0.7 * uniforms > 0.3).astype(int),
        }
    )
