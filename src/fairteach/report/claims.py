"""Verdicts on the claims of §5.1, from differences between methods on the same splits."""

import pandas as pd

from fairteach.metrics.uncertainty import Estimate, mean_over_splits
from fairteach.report.scores import Paper

TEACHERS = ("gft", "gft_tuned")
COMPARISONS = [
    ("Smaller gap than Base1", "gap", "real"),
    ("Smaller gap than Base2", "gap", "counterfactual"),
    ("Smaller gap than Base3", "gap", "random"),
    ("Smaller gap than Base4", "gap", "balanced"),
    ("Smaller gap than reductions", "gap", "reductions"),
    ("Smaller gap than thresholds", "gap", "thresholds"),
    ("Less error than reductions", "error", "reductions"),
    ("Less error than thresholds", "error", "thresholds"),
    ("Smaller gap than reweighing (not in the paper)", "gap", "reweighing"),
    ("Less error than reweighing (not in the paper)", "error", "reweighing"),
]


def verdict(difference: Estimate) -> str:
    """Every claim says that a difference is below zero."""
    if difference.high < 0:
        return "holds"
    return "fails" if difference.low > 0 else "cannot tell"


def judge_claims(scores: pd.DataFrame, test_share: float, paper: Paper) -> pd.DataFrame:
    """One line per claim and teacher: the teacher's value minus the one that it should be below."""
    by_seed = scores.pivot(index="seed", columns="method", values=["error", "gap"])
    claims = [(claim, measure, by_seed[measure, other]) for claim, measure, other in COMPARISONS]
    if "gft" in paper and "real" in paper:
        (error, gap), cost = paper["gft"], paper["gft"][0] - paper["real"][0]
        claims += [
            (f"Gap of at most {gap:g}", "gap", pd.Series(gap, by_seed.index)),
            (f"Error of at most {error:g} %", "error", pd.Series(error / 100, by_seed.index)),
            (
                f"At most {cost:.1f} points more error than Base1",
                "error",
                by_seed["error", "real"] + cost / 100,
            ),
        ]
    lines = []
    for claim, measure, bound in claims:
        for teacher in TEACHERS:
            found = mean_over_splits((by_seed[measure, teacher] - bound).to_numpy(), test_share)
            lines.append((claim, teacher, measure, *found, verdict(found)))
    columns = ["claim", "method", "measure", "difference", "low", "high", "verdict"]
    return pd.DataFrame(lines, columns=columns)
