"""What each part of the method buys, as numbers and as tables.

An ablation is the tuned mix with one thing changed. The variants are our own generator, fine-tuned
as it is set ("plain") and for equalized generative treatment ("egt").
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import pandas as pd

from fairteach.baselines.registry import PLAIN, TUNED
from fairteach.fit.settings import Goal
from fairteach.metrics.criteria import STRATA, Criterion
from fairteach.metrics.intervals import ALPHA, Interval, mean_over_splits
from fairteach.pipeline.evaluation.scores import MethodScores, as_columns
from fairteach.pipeline.paper.about import About, join_sentences
from fairteach.pipeline.paper.tables import number_or_blank
from fairteach.report.blocks import TextTable
from fairteach.report.samples_summary import MEASURE_TITLES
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
"""The title of each ablation, in the order of the table."""


def compare_ablations(
    predictions: pd.DataFrame, quality: pd.DataFrame, goal: Goal, test_share: float
) -> pd.DataFrame:
    """Give a line for each ablation that was run, with its differences from the tuned mix.

    Where the change is another criterion, the gaps of that line are those of that criterion.
    """

    @cache
    def scores_by(criterion: Criterion) -> MethodScores:
        return MethodScores.of(predictions, criterion, goal.objective, test_share)

    were_run = set(predictions["method"])
    lines = []
    for change in CHANGES:
        if change not in were_run:
            continue
        scored = scores_by(change if change in STRATA else goal.criterion)
        line = {"change": change, "untaught_gap": scored.estimate("gap", PLAIN).value}
        for measure in ("error", "gap"):
            line[measure] = scored.estimate(measure, change).value
            difference = scored.estimate(measure, change, minus=TUNED)
            line |= as_columns(difference, f"{measure}_change", f"{measure}_")
        lines.append(line)
    return pd.DataFrame(lines).join(_mean_quality(quality), on="change")


def _mean_quality(quality: pd.DataFrame) -> pd.DataFrame:
    """Average each generator's measures. Of the rank correlations, keep the least."""
    quality = quality.replace({"generator": {"learned": TUNED}})
    means = quality.drop(columns=["seed", "group"]).groupby("generator").mean(skipna=False)
    means["rank_correlation"] = means.filter(like="rank_correlation:").min(axis=1)
    return means[["realism_auc", "leakage_auc", "rank_correlation"]]


def ablations_table(
    compared: pd.DataFrame, nearly_constant: dict[str, int], about: About
) -> TextTable:
    """Tabulate the result of `compare_ablations`."""
    about = replace(about, nearly_constant=nearly_constant)
    lines = []
    all_marks = []
    for row in compared.to_dict("records"):
        error = number(100 * row["error"], 2)
        gap = number(row["gap"], 3)
        if row["change"] != TUNED:
            error = with_change(error, Interval.of(row, "error_change", "error_"), percent=True)
            gap = with_change(gap, Interval.of(row, "gap_change", "gap_"))
        marks = about.marks(row["change"], row["gap"])
        all_marks += marks
        lines.append(
            {
                "Changed": CHANGES[row["change"]],
                about.error_column: error,
                "Gap": ", ".join([gap, *marks]),
                "Base1's gap": number(row["untaught_gap"], 3),
                "Realism AUC": number_or_blank(row["realism_auc"], 3),
                "Leakage AUC": number_or_blank(row["leakage_auc"], 3),
                "Least rank correlation": number_or_blank(row["rank_correlation"], 3),
            }
        )
    caption = join_sentences(
        f"{about.label}. The tuned mix on test rows, with one thing changed; "
        f"{about.with_intervals}. In brackets: the difference from the unchanged mix on the same "
        "rows. Where the criterion is another, so is the gap. AUCs are means over the groups, and "
        "0.5 is ideal.",
        about.plain_error_note([PLAIN]),
        about.explain(all_marks),
    )
    frame = pd.DataFrame([*lines, *about.constant_lines("Changed")]).fillna("")
    return TextTable(frame, caption)


def treatment_table(audits: pd.DataFrame, about: About) -> TextTable:
    """Tabulate how well the plain generator makes each group.

    `audits` has a line for each seed, measure and group.
    """
    lines = []
    for measure, rows in audits.groupby("measure", sort=False):
        line = {"Measure": MEASURE_TITLES[str(measure)]}
        for group, value in rows.groupby("group")["value"].mean(skipna=False).items():
            line[f"Into {group}"] = number(value, 3)
        runs = rows.drop_duplicates("seed")
        n_unequal = (runs["p_value"] < ALPHA).sum()
        line["δ"] = number(runs["delta"].mean(skipna=False), 3)
        line["δ, real against real"] = number(runs["floor"].mean(skipna=False), 3)
        line[f"Runs with p < {ALPHA}"] = f"{n_unequal} of {len(runs)}"
        lines.append(line)
    seen = f"test images, as seen by {about.judge_name}" if about.images else "test rows"
    caption = (
        f"{about.label}. Counterfactuals against the real members of their new group, on {seen}."
    )
    return TextTable(pd.DataFrame(lines), caption)


def compare_variants(audits: pd.DataFrame, students: MethodScores) -> pd.DataFrame:
    """Give each quantity for the plain generator and for `egt`, with their paired difference."""
    lines = []
    for measure in ("js", "tv"):
        runs = audits[audits["measure"] == measure].groupby(["seed", "variant"])
        for name, column in {"δ": "delta", "Worst group": "value"}.items():
            by_seed = runs[column].max(skipna=False).unstack()
            differences = (by_seed["egt"] - by_seed["plain"]).to_numpy()
            change = mean_over_splits(differences, students.test_share).within(-1, 1)
            lines.append(
                {
                    "quantity": f"{name}, {MEASURE_TITLES[measure]}",
                    "plain": by_seed["plain"].mean(skipna=False),
                    "egt": by_seed["egt"].mean(skipna=False),
                    **as_columns(change, "change"),
                }
            )
    for measure in ("error", "gap"):
        lines.append(
            {
                "quantity": f"Student's {measure}",
                "plain": students.estimate(measure, "plain").value,
                "egt": students.estimate(measure, "egt").value,
                **as_columns(students.estimate(measure, "egt", minus="plain"), "change"),
            }
        )
    return pd.DataFrame(lines)


def variants_table(compared: pd.DataFrame, about: About, mode: str) -> TextTable:
    """Tabulate the result of `compare_variants`. `mode` is the kind of EGT training."""
    lines = [
        {
            "Quantity": row["quantity"].replace("error", about.error_name),
            "As set": number(row["plain"], 3),
            "With EGT": number(row["egt"], 3),
            "Change": _direction_of_change(row),
        }
        for row in compared.to_dict("records")
    ]
    caption = join_sentences(
        f"{about.label}. Fine-tuning as set and with EGT ({mode}), on the same test rows; "
        f"{about.with_intervals}. The student is that of the tuned mix.",
        about.constant_note,
    )
    if about.images and about.has_intervals:
        caption += " There is one generator of each kind, so its measures have no interval."
    return TextTable(pd.DataFrame(lines), caption)


def _direction_of_change(row: Mapping[Any, Any]) -> str:
    change = Interval.of(row, "change")
    if change.high < 0:
        return with_change("lower", change)
    if change.low > 0:
        return with_change("higher", change)
    return with_change("cannot tell", change)
