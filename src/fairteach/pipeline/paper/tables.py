"""A data set's results as tables of text, with captions.

The Markdown files, the LaTeX file and the reports all show these same tables.
"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from fairteach.baselines.registry import METHODS, PAIRS
from fairteach.metrics.criteria import RATES, criterion_named
from fairteach.metrics.intervals import FEWEST, Interval
from fairteach.pipeline.evaluation.claims import AT_EQUAL_GAP, BEST_PEER
from fairteach.pipeline.evaluation.scores import GROUP_RATES
from fairteach.pipeline.paper.about import About, join_sentences
from fairteach.report.blocks import TextTable
from fairteach.report.text import number, with_change, with_interval

QUALITY_MEASURES = {
    "realism_auc": "Realism AUC",
    "leakage_auc": "Leakage AUC",
    "rank_correlation": "Rank correlation",
    "unchanged": "Share unchanged",
    "flipped": "Judged to be in the new group",
    "label_kept_positive": "Label still seen, where it was seen before",
    "label_kept_negative": "Label still not seen, where it was not",
    "label_accuracy": "Balanced accuracy on the true label",
    "pixel_change": "Mean change of a pixel, of the range",
    "images": "Images",
    "positives": "Images on which the label was seen",
}
BEST_PEER_NOTE = (
    "The best peer is the best of all peers, with and without our caution and our objective. It "
    "is picked on the test rows, which can only favour the peers."
)


def write_markdown(table: TextTable, path: Path) -> None:
    """Write a table and its caption to a Markdown file."""
    path.write_text(table.to_markdown(), encoding="utf-8")


def number_or_blank(value: float, digits: int) -> str:
    """Write a number, or nothing where the measure does not apply."""
    return "" if np.isnan(value) else number(value, digits)


def results_table(summary: pd.DataFrame, about: About) -> TextTable:
    """Tabulate each method's error and gap, beside the noise floor and the paper's figures."""
    lines = []
    all_marks = []
    for row in summary.to_dict("records"):
        error = Interval.of(row, "error", "error_")
        gap = Interval.of(row, "gap", "gap_")
        marks = about.marks(row["method"], gap.value)
        all_marks += marks
        floor = number(row["noise_floor"], 3)
        floor_95 = number(row["noise_floor_95"], 3)
        lines.append(
            {
                "Method": about.title_of(row["method"]),
                about.error_column: with_interval(error, percent=True),
                "Gap": ", ".join([with_interval(gap), *marks]),
                "Tolerance": about.tolerances.get(row["method"], ""),
                "Noise floor": f"{floor} ({floor_95})",
                "Paper: error %": number_or_blank(100 * row["paper_error"], 1),
                "Paper: gap": number_or_blank(row["paper_gap"], 3),
            }
        )
    frame = pd.DataFrame([*lines, *about.constant_lines()]).fillna("")
    caption = join_sentences(
        f"{about.label}. Test rows; {about.with_intervals}.",
        f"The gap is {criterion_named(about.criterion).gap_in_words}.",
        "The noise floor is the mean (and 95th percentile) of the gap that a perfectly fair "
        "classifier shows by chance.",
        "A tolerance is a gap, unless its argument is named." if about.tolerances else "",
        about.teaching,
        about.plain_error_note(summary["method"]),
        about.explain(all_marks),
    )
    if summary["gap"].isna().any():
        caption += " A gap is undefined if some group has no test row with one of the labels."
        frame.loc[len(lines) :, "Gap"] = "undefined"  # that of the constant predictor too
    is_used = (frame != "").any()
    return TextTable(frame.loc[:, is_used], caption)


def methods_table(methods: Iterable[str], about: About) -> TextTable:
    """Tabulate how each method's classifier is made."""
    lines = []
    for name in methods:
        made = METHODS[name].description if name in METHODS else "By its entry in params.yaml."
        lines.append((about.title_of(name), made))
    return TextTable(pd.DataFrame(lines, columns=["Method", "How the classifier is made"]))


def claims_table(claims: pd.DataFrame, about: About) -> TextTable:
    """Tabulate the verdicts of `judge_claims`, with a column for each judged method."""
    cells: dict[str, dict[str, str]] = defaultdict(dict)
    for row in claims.to_dict("records"):
        title = about.title_of(row["method"])
        in_points = row["measure"] == "error"
        cells[row["claim"]][title] = with_change(row["verdict"], Interval.of(row), in_points)
        if row["claim"] == AT_EQUAL_GAP.format(BEST_PEER) and pd.notna(row["peer"]):
            cells["That peer"][title] = about.title_of(row["peer"])
            cells["That gap"][title] = number(row["gap"], 3)
    caption = (
        f"{about.label}. In brackets: the method's value minus the one it is compared with, on "
        f"the same test rows; {about.with_intervals}. Differences in {about.error_name} are in "
        f"points. {_how_judged(about)}"
    )
    if "That peer" in cells:
        caption += (
            " At equal gap, a rival is read off its curve at the method's mean test gap, or at its "
            "own least gap if that is larger, and its lead there then fails no claim. "
            f"{BEST_PEER_NOTE}"
        )
    lines = [{"Claim": claim, **by_method} for claim, by_method in cells.items()]
    return TextTable(pd.DataFrame(lines).fillna(""), caption)


def dynamics_table(claims: pd.DataFrame, about: About) -> TextTable:
    """Tabulate the verdicts of `judge_dynamics`."""
    lines = [
        {
            "Claim": row["claim"],
            "Measured as": row["measure"],
            "Verdict": with_change(row["verdict"], Interval.of(row)),
        }
        for row in claims.to_dict("records")
    ]
    caption = (
        f"{about.label}. The teacher's own episodes; {about.with_intervals}. {_how_judged(about)}"
    )
    return TextTable(pd.DataFrame(lines), caption)


def _how_judged(about: About) -> str:
    if not about.has_intervals:
        return f"A verdict needs at least {FEWEST} {about.repeat}s."
    return "A claim holds if the whole interval is below zero, and fails if it is above."


def rates_table(rates: pd.DataFrame, about: About) -> TextTable:
    """Tabulate each group's rates under each method."""
    columns = {
        "Method": rates["method"].map(about.title_of),
        "Group": rates["group"],
        "Test rows": rates["rows"].map("{:,.0f}".format),
    }
    for name in GROUP_RATES:
        columns[RATES[name].words.capitalize()] = rates[name].map(lambda rate: number(rate, 3))
    caption = f"{about.label}. Each group's rates on test rows; {about.averaged}."
    return TextTable(pd.DataFrame(columns), caption)


PAIRS_TITLE = "Counterfactual pairs*"


def flips_table(flips: pd.DataFrame, about: About) -> TextTable:
    """Tabulate each method's flips, beside its error and gap."""
    lines = [
        {
            "Method": PAIRS_TITLE if row["method"] == PAIRS else about.title_of(row["method"]),
            about.error_column: number(100 * row["error"], 2),
            "Gap": number(row["gap"], 3),
            "Flips %": with_interval(Interval.of(row, "flips", "flips_"), percent=True),
            "Column only %": number(100 * row["column_only"], 2),
            "Floor %": number(100 * row["floor"], 2),
        }
        for row in flips.to_dict("records")
    ]
    frame = pd.DataFrame(lines)
    if about.images:
        frame = frame.drop(columns="Column only %")
        how_examined = (
            "The counterfactuals are the face edits, which do not all convince, so these flips are "
            "rough. Methods that learnt from those edits, and thresholds, are not examined."
        )
    else:
        how_examined = (
            "The counterfactuals come from the sequential generator, but for the row marked *: "
            "that generator taught it, with a limit on flips and none on the gap, so the paper's "
            "generator examines it. "
            "Column only: the flips if nothing but the group changes. A random method draws the "
            "same numbers for all versions of a row. Predictions that were made elsewhere are not "
            "examined."
        )
    caption = (
        f"{about.label}. The share of test decisions that change in another group; "
        f"{about.with_intervals}. {how_examined} Floor: the flips that the groups' different "
        "shares of positive decisions imply."
    )
    return TextTable(frame, caption)


def generator_table(quality: pd.DataFrame, about: About) -> TextTable:
    """Tabulate how good the counterfactuals are, with a column for each generator and group."""
    generators = {
        "learned": "Learned",
        "flip_only": "No edit" if about.images else "Flip only",
        "mean_shift": "Mean difference added",
        "sequential": "Sequential",
    }
    by_generator = quality.drop(columns="seed").groupby(["generator", "group"], sort=False)
    lines = []
    for column, values in by_generator.mean(skipna=False).items():
        measure, _, feature = str(column).partition(":")
        title = QUALITY_MEASURES[measure]
        digits = 0 if measure in ("images", "positives") else 3
        line = {"Measure": f"{title}: {feature}" if feature else title}
        for (generator, group), value in values.items():
            has_no_code = generator == "sequential" and measure == "leakage_auc"
            cell = "" if has_no_code else number(value, digits)
            line[f"{generators[generator]}, into {group}"] = cell
        lines.append(line)
    return TextTable(pd.DataFrame(lines), _generator_caption(about))


def _generator_caption(about: About) -> str:
    if about.images:
        return (
            f"{about.label}. Counterfactuals of test images, as seen by logistic probes on "
            f"{about.judge_name}. It had no part in training. The images are a sample by group and "
            "label, and shares are weighted to stand for all test images. The controls are no "
            "edit, and adding the difference of the groups' mean images. Realism: how well another "
            "probe tells the edits from the group's real images; 0.5 is ideal."
        )
    return (
        f"{about.label}. Counterfactuals of test rows; {about.averaged}. Realism: how well boosted "
        "trees tell them from the group's real rows. Leakage: how well they read the group from "
        "the code U, or from the row itself for the flip. For both, 0.5 is ideal. Learned is the "
        "paper's generator. The sequential one has no code, and serves the flip test."
    )


def mixes_table(mixes: pd.DataFrame, about: About) -> TextTable:
    """Tabulate the tuned mix: each cell's weight, and the share of it on counterfactuals."""
    cell = ["seed", "group", "label"]
    weight = mixes.groupby(cell)["weight"].sum()
    real_weight = mixes[mixes["group"] == mixes["version"]].groupby(cell)["weight"].sum()

    def over_seeds(values: pd.Series) -> str:
        if about.seeds == 1:
            return f"{values.iloc[0]:.2f}"
        return f"{values.median():.2f} ({values.min():.2f} to {values.max():.2f})"

    by_seed = pd.DataFrame(
        {"Weight of a row": weight, "Counterfactual share": 1 - real_weight / weight}
    )
    frame = by_seed.groupby(["group", "label"]).agg(over_seeds)
    shown = f"median (and range) of {about.repeats}" if about.seeds > 1 else about.repeats
    caption = f"{about.label}. The tuned mix; {shown}."
    return TextTable(frame.rename_axis(["Group", "Label"]).reset_index(), caption)
