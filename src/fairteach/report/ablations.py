"""The tables of the ablations, and of our generators' own audit."""

import numpy as np
import pandas as pd

from fairteach.evaluation.ablations import summarise_audits
from fairteach.evaluation.frontier import OURS
from fairteach.report.audits import MEASURES
from fairteach.report.tables import About, Captioned
from fairteach.report.text import number, with_change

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


def table(compared: pd.DataFrame, about: About) -> Captioned:
    def shown(row: dict[str, float], measure: str, scale: int, digits: int) -> str:
        change = np.nan if row["change"] == OURS else row[f"{measure}_change"]
        value = number(scale * row[measure], digits)
        return with_change(value, change, row[f"{measure}_high"], measure)

    columns = {
        "Realism AUC": "realism_auc",
        "Leakage AUC": "leakage_auc",
        "Least rank correlation": "rank_correlation",
    }
    lines = [
        {
            "Changed": CHANGES[row["change"]],
            "Error %": shown(row, "error", 100, 2),
            "Gap": shown(row, "gap", 1, 3),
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


def treatment_table(audits: pd.DataFrame, about: About) -> Captioned:
    """`audits` has one line for each seed, measure and group of the plain generator."""
    values, by_measure = summarise_audits(audits)
    lines = [
        {
            "Measure": MEASURES[measure],
            **{f"Into {group}": number(value, 3) for group, value in values.loc[measure].items()},
            "δ": number(row["delta"], 3),
            "δ, real against real": number(row["floor"], 3),
            "Runs with p < 0.05": f"{row['unequal']} of {row['runs']}",
        }
        for measure, row in by_measure.to_dict("index").items()
    ]
    seen = "the judge's features of test images" if about.images else "test rows"
    caption = (
        f"{about.label}. Counterfactuals against the real members of their new group, on {seen}."
    )
    return Captioned(pd.DataFrame(lines), caption)


def variants_table(compared: pd.DataFrame, about: About, mode: str) -> Captioned:
    def said(row: dict[str, float]) -> str:
        direction = "lower" if row["high"] < 0 else "higher" if row["low"] > 0 else "cannot tell"
        return with_change(direction, row["change"], row["high"])

    lines = [
        {
            "Quantity": row["quantity"],
            "As set": number(row["plain"], 3),
            "With EGT": number(row["egt"], 3),
            "Change": said(row),
        }
        for row in compared.to_dict("records")
    ]
    caption = (
        f"{about.label}. Fine-tuning as set and with EGT ({mode}), on the same {about.repeat}s, "
        "± 95 % interval. The student is that of the tuned mix."
    )
    if about.images:
        caption += " There is one generator of each kind, so its measures have no interval."
    return Captioned(pd.DataFrame(lines), caption)
