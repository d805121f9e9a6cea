"""A small causal model of hiring, whose true counterfactuals are known."""

import numpy as np
import pandas as pd

JOBS = np.array(["care", "office", "trade"])
REGIONS = np.array(["east", "north", "south"])
TEAMS = np.array(list("abcdefgh"))


def simulate(n_rows: int, seed: int, n_groups: int = 2, move_to: int | None = None) -> pd.DataFrame:
    """Simulate applicants, of whom those in later teams are hired more often.

    Each person has background factors that do not depend on the team. The team shifts `income`
    and `hours`, the odds of each `job`, and the odds of being `hired`. It leaves `age` and `region`
    alone.

    Parameters
    ----------
    n_rows : int
        The number of people.
    seed : int
        The same seed gives the same people.
    n_groups : int, default=2
        The number of teams, from 2 to 8. They are called "a", "b" and so on.
    move_to : int, optional
        A team's position, 0 for "a". If it is given, the rows are the true counterfactuals: the
        same people, had they all been in that team.

    Returns
    -------
    DataFrame
        The features `age`, `income`, `hours`, `job` and `region`, the group `team`, and the label
        `hired`, which is 0 or 1.

    Examples
    --------
    >>> from fairteach.data.simulate import simulate
    >>> simulate(1000, seed=0).shape
    (1000, 7)
    """
    rng = np.random.default_rng(seed)
    group = rng.integers(n_groups, size=n_rows)
    skill, drive, years, luck = rng.standard_normal((4, n_rows))
    taste = rng.gumbel(size=(n_rows, len(JOBS)))
    region = rng.choice(REGIONS, size=n_rows)
    if move_to is not None:
        group = np.full(n_rows, move_to)

    advantage = group / (n_groups - 1) - 0.5
    job_appeal = np.outer(advantage, [-1.5, 0, 1.5]) + taste
    impression = skill + 0.5 * drive + advantage + 0.7 * luck
    return pd.DataFrame(
        {
            "age": (45 + 8 * years).round(),
            "income": (50 + 10 * (0.8 * skill + 0.6 * years + 1.2 * advantage)).round(1),
            "hours": (38 + 5 * (drive - 0.8 * advantage)).round(1),
            "job": JOBS[job_appeal.argmax(axis=1)],
            "region": region,
            "team": TEAMS[group],
            "hired": (impression > 0.3).astype(int),
        }
    )
