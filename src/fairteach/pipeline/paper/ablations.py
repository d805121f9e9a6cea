"""The tables of the ablations, and of our generators' own audit."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fairteach.baselines.registry import TUNED
from fairteach.metrics.intervals import FEWEST, Interval
from fairteach.pipeline.evaluation.ablations import summarise_audits
from fairteach.pipeline.paper.about import About
from fairteach.pipeline.paper.tables import judge_name
from fairteach.report.audit_headlines import MEASURES
from fairteach.report.render import Captioned
from fairteach.report.text import number, with_change

CHANGES = {
    TUNED: "Nothing",
    "published": "The generator as published",
    "no_finetuning": "No fine-tuning",
    "egt": "EGT in fine-tuning",
    "flip_only": "Only the group is flipped",
    "real_only": "No counterfactuals",
    "equalized_odds": "For equalized odds",
    "equal_opportunity": "For equal opportunity",
    "demographic_parity": "For demographic parity",
}


def table(compared: pd.DataFrame, nearly_constant: dict[str, int], about: About) -> Captioned:
    marks: list[str] = []

    def shown(row: dict[Any, Any], measure: str) -> str:
        value = number(100 * row[measure], 2) if measure == "error" else number(row[measure], 3)
        if row["change"] == TUNED:
            return value
        change = Interval.of(row, f"{measure}_change", f"{measure}_")
        return with_change(value, change, measure == "error")

    def marked_gap(row: dict[Any, Any]) -> str:
        own = replace(about, nearly_constant=nearly_constant).marks(row["change"], row["gap"])
        marks.extend(own)
        return ", ".join([shown(row, "gap"), *own])

    columns = {
        "Realism AUC": "realism_auc",
        "Leakage AUC": "leakage_auc",
        "Least rank correlation": "rank_correlation",
    }
    lines = [
        {
            "Changed": CHANGES[row["change"]],
            about.error_column: shown(row, "error"),
            "Gap": marked_gap(row),
            "Base1's gap": number(row["untaught_gap"], 3),
            **{
                name: "" if np.isnan(row[key]) else f"{row[key]:.3f}"
                for name, key in columns.items()
            },
        }
        for row in compared.to_dict("records")
    ]
    caption = (
        f"{about.label}. The tuned mix on test rows, with one thing changed; "
        f"{about.with_intervals}. In brackets: the difference from the unchanged mix on the same "
        "rows. Where the criterion is another, so is the gap. AUCs are means over the groups, and "
        "0.5 is ideal.",
        about.plain_error_note(["real"]),
        about.explain(marks),
    )
    frame = pd.DataFrame([*lines, *about.constant_lines("Changed")]).fillna("")
    return Captioned(frame, " ".join(filter(None, caption)))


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
    seen = f"test images, as seen by {judge_name(about)}" if about.images else "test rows"
    caption = (
        f"{about.label}. Counterfactuals against the real members of their new group, on {seen}."
    )
    return Captioned(pd.DataFrame(lines), caption)


def variants_table(compared: pd.DataFrame, about: About, mode: str) -> Captioned:
    def said(row: dict[Any, Any]) -> str:
        direction = "lower" if row["high"] < 0 else "higher" if row["low"] > 0 else "cannot tell"
        return with_change(direction, Interval.of(row, "change"))

    lines = [
        {
            "Quantity": row["quantity"].replace("error", about.error_name),
            "As set": number(row["plain"], 3),
            "With EGT": number(row["egt"], 3),
            "Change": said(row),
        }
        for row in compared.to_dict("records")
    ]
    caption = (
        f"{about.label}. Fine-tuning as set and with EGT ({mode}), on the same test rows; "
        f"{about.with_intervals}. The student is that of the tuned mix.{about.constant_note}"
    )
    if about.images and about.seeds >= FEWEST:
        caption += " There is one generator of each kind, so its measures have no interval."
    return Captioned(pd.DataFrame(lines), caption)
