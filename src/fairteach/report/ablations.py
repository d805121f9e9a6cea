"""What each part buys: the tuned mix, with one thing changed."""

from functools import cache

import numpy as np
import pandas as pd

from fairteach.evaluation.scores import Evidence, score_seeds
from fairteach.metrics.classification import STRATA, Criterion
from fairteach.report.tables import About, Captioned
from fairteach.report.text import number, plus_minus
from fairteach.teaching.settings import Goal

OURS = "gft_tuned"
CHANGES = {
    OURS: "Nothing",
    "published": "The generator as published",
    "no_finetuning": "No fine-tuning",
    "egt": "EGT in fine-tuning",
    "flip_only": "Only the group is flipped",
    "real_only": "No counterfactuals",
    "equalized_odds": "For equalized odds",
    "equal_opportunity": "For equal opportunity",
    "demographic_parity": "For demographic parity",
}


def compare(
    predictions: pd.DataFrame, quality: pd.DataFrame, goal: Goal, test_share: float
) -> pd.DataFrame:
    """One line a change. With another criterion, gaps are those of that criterion."""

    @cache
    def evidence(criterion: Criterion) -> Evidence:
        return Evidence(score_seeds(predictions, criterion, goal.objective)[0], test_share)

    quality = quality.replace({"generator": {"learned": OURS}})
    measures = quality.drop(columns=["seed", "group"]).groupby("generator").mean(skipna=False)
    measures["rank_correlation"] = measures.filter(like="rank_correlation:").min(axis=1)
    lines = []
    for change in (name for name in CHANGES if name in set(predictions["method"])):
        found = evidence(change if change in STRATA else goal.criterion)
        line = {"change": change, "untaught_gap": found.estimate("gap", "real").mean}
        for measure in ("error", "gap"):
            line[measure] = found.estimate(measure, change).mean
            ends = [f"{measure}_{end}" for end in ("change", "low", "high")]
            line |= dict(zip(ends, found.estimate(measure, change, OURS), strict=True))
        lines.append(line)
    kept = measures[["realism_auc", "leakage_auc", "rank_correlation"]]
    return pd.DataFrame(lines).join(kept, on="change")


def table(compared: pd.DataFrame, about: About) -> Captioned:
    def with_change(row: dict[str, float], measure: str, scale: int, digits: int) -> str:
        change = plus_minus(
            scale * row[f"{measure}_change"], scale * row[f"{measure}_high"], digits, "+"
        )
        return number(scale * row[measure], digits) + f" ({change})" * (row["change"] != OURS)

    columns = {
        "Realism AUC": "realism_auc",
        "Leakage AUC": "leakage_auc",
        "Least rank correlation": "rank_correlation",
    }
    lines = [
        {
            "Changed": CHANGES[row["change"]],
            "Error %": with_change(row, "error", 100, 2),
            "Gap": with_change(row, "gap", 1, 3),
            "Base1's gap": number(row["untaught_gap"], 3),
            **{
                name: "" if np.isnan(row[key]) else f"{row[key]:.3f}"
                for name, key in columns.items()
            },
        }
        for row in compared.to_dict("records")
    ]
    caption = (
        f"{about.label}. The tuned mix on test rows, with one thing changed. In brackets: the "
        "difference from the unchanged mix on the same splits, ± 95 % interval. Where the "
        "criterion is another, so is the gap. AUCs are means over the groups, and 0.5 is ideal."
    )
    return Captioned(pd.DataFrame(lines), caption)
