"""Simulated people with a grade of four classes and a pay, both of which differ by group."""

import numpy as np
import pandas as pd

GRADES = np.array(["basic", "fair", "good", "top"])


def people(n_rows, seed=0, groups="ab"):
    rng = np.random.default_rng(seed)
    code = rng.integers(len(groups), size=n_rows)
    skill = rng.normal(0.7 * code / max(len(groups) - 1, 1), 1)
    effort = rng.normal(size=n_rows)
    logits = np.outer(skill + 0.5 * effort, [-1.5, -0.4, 0.4, 1.5])
    logits += [-0.5, 0.3, 0.3, -1]
    columns = {
        "skill": skill,
        "effort": effort,
        "club": rng.normal(1.5 * code, 1),
        "team": np.array(list(groups))[code],
        "grade": GRADES[(logits + rng.gumbel(size=logits.shape)).argmax(1)],
        "pay": 40_000 + 6000 * skill + 3000 * effort + 4000 * rng.normal(size=n_rows),
    }
    return pd.DataFrame(columns)
