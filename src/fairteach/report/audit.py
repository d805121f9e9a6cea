"""The audits' results as tables, and those as text, JSON and HTML."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairteach.data.groups import name_of
from fairteach.metrics.audit import Audit
from fairteach.metrics.criteria import CRITERIA, TESTED
from fairteach.report.audit_headlines import classifier_summary
from fairteach.report.render import Captioned, macros, render
from fairteach.report.text import number

COLUMNS = {
    **{name: name.upper() for name in ("tp", "fp", "fn", "tn", "tpr", "tnr", "fpr", "fnr", "npv")},
    "count": "Rows",
    "mean_score_positive": "Mean score of positives",
    "mean_score_negative": "Mean score of negatives",
}


class Findings(NamedTuple):
    summary: list[str]
    sections: dict[str, Captioned]
    notes: list[str]


def in_cell(value: Any) -> str:
    return f"{value:,}" if isinstance(value, int | np.integer) else number(value, 3)


def with_interval(value: float, low: float, high: float) -> str:
    return in_cell(value) + (f" ({low:.3f} to {high:.3f})" if np.isfinite(high) else "")


def group_table(by_group: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    shown = {
        COLUMNS.get(name, name.replace("_", " ").capitalize()): by_group[name]
        .map(in_cell)
        .to_numpy()
        for name in columns
    }
    return pd.DataFrame({"Group": list(map(name_of, by_group.index)), **shown})


class Reference(NamedTuple):
    group: str
    tables: dict[str, pd.DataFrame]
    """For each rate, the other groups' differences from that one."""


def classifier_findings(found: Audit, reference: Reference | None = None) -> Findings:
    groups, gaps = found.by_group, found.gaps
    counts = ["count", "tp", "fp", "fn", "tn", "base_rate", "positive_rate", "accuracy"]
    caption = f"The positive rate is the share that is predicted positive, `{found.pos_label}`."
    if "tp" in groups:
        caption += (
            " The base rate is the share with that label. TP, FP, FN, TN: true and false "
            "positives, false and true negatives."
        )
    shown = group_table(groups, [name for name in counts if name in groups])
    sections = {"Groups": Captioned(shown, caption)}
    if "tp" in groups:
        sections["Rates"] = Captioned(
            group_table(groups, ["tpr", "fpr", "tnr", "precision", "npv"]),
            "TPR and TNR are the recall of the positives and of the negatives; precision and NPV "
            "are the share of right answers among positive and negative predictions. FPR is "
            "1 - TNR.",
        )
    if scores := [name for name in groups if "score" in name or name == "calibration_error"]:
        sections["Scores"] = Captioned(
            group_table(groups, scores),
            "Scores from 0 to 1 also have a calibration error: how far they are, on average, "
            "from the share of positives.",
        )
    families = {
        "independence": "Predictions should not depend on the group. A difference is the highest "
        "group's rate minus the lowest's, with its 95 % interval; a ratio is the lowest over the "
        "highest. The noise floor is the mean (and 95th percentile) of the difference that equal "
        "groups of these sizes show by chance.",
        "separation": "Among rows with the same label, predictions should not depend on the group.",
        "sufficiency": "A prediction should mean the same in every group.",
        "other": "Equal accuracy can hide errors of different kinds.",
    }
    for family, caption in families.items():
        lines = [
            {
                "Criterion": name,
                "Compares": CRITERIA[str(name)].meaning,
                "Difference": with_interval(row["difference"], row["low"], row["high"]),
                "Ratio": in_cell(row["ratio"]),
                "Noise floor": in_cell(row["noise_floor"])
                + f" ({row['noise_floor_95']:.3f})".replace(" (nan)", ""),
            }
            for name, row in gaps[gaps["family"] == family].iterrows()
        ]
        if lines:
            sections[family.capitalize()] = Captioned(pd.DataFrame(lines), caption)
    if reference:
        sections[f"Against {reference.group}"] = _against(reference)
    return Findings(classifier_summary(found), sections, found.notes)


def _against(reference: Reference) -> Captioned:
    lines = [
        {
            "Rate": TESTED[rate],
            "Group": name_of(group),
            "Difference": with_interval(row["difference"], row["low"], row["high"]),
            "Ratio": in_cell(row["ratio"]),
            "Noise floor": in_cell(row["noise_floor_95"]),
        }
        for rate, table in reference.tables.items()
        for group, row in table.iterrows()
    ]
    return Captioned(
        pd.DataFrame(lines),
        "Each group's rate minus the reference's, and over it. A rate's 95 % intervals hold for "
        "all groups at once. The noise floor is the 95th percentile for that pair, if equal.",
    )


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def printable_lines(lines: list[str]) -> str:
    """Control characters are spelt out, so that a cell cannot steer the terminal."""
    return "\n".join(map(_printable, lines))


def as_text(findings: Findings) -> str:
    """Without the columns of explanation, so that it fits a terminal."""
    blocks = []
    for title, (frame, _) in findings.sections.items():
        shown = frame.drop(columns="Compares", errors="ignore")
        rows = [list(map(_printable, row)) for row in [shown.columns, *shown.to_numpy()]]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        blocks.append("\n".join([title, *lines]))
    return "\n\n".join([*blocks, printable_lines(findings.notes + findings.summary)])


def sections_html(findings: Findings, heading: str = "h2") -> str:
    return macros("parts.html").findings(findings, heading)


def as_html(findings: Findings, title: str, subject: str, figure: bytes | None = None) -> str:
    return render("audit.html", title=title, subject=subject, found=findings, figure=figure)


def records(frame: pd.DataFrame, name: Callable[[Any], str] = str) -> dict[str, Any]:
    """For JSON. An undefined value is null. An infinite one is the text "inf"."""

    def plain(value: Any) -> Any:
        if isinstance(value, float) and not np.isfinite(value):
            return None if np.isnan(value) else "inf"
        return value

    lines = {}
    for key, row in zip(frame.index, frame.to_dict("records"), strict=True):
        lines[name(key)] = line = {column: plain(value) for column, value in row.items()}
        if "low" in line:
            interval = [line.pop("low"), line.pop("high")]
            line["interval"] = None if None in interval else interval
    return lines


def as_json(found: Audit, reference: Reference | None = None) -> str:
    tree: dict[str, Any] = {
        "by_group": records(found.by_group, name_of),
        "gaps": records(found.gaps),
        "four_fifths": found.four_fifths,
        "favourable": {"outcome": str(found.pos_label), "assumed": found.assumed},
        "beyond_chance": {
            rate: pair._asdict() | {"higher": name_of(pair.higher), "lower": name_of(pair.lower)}
            for rate, pair in found.beyond_chance.items()
        },
    }
    if reference:
        rates = {rate: records(table, name_of) for rate, table in reference.tables.items()}
        tree["reference"] = {"group": reference.group, "rates": rates}
    return json.dumps(tree | {"notes": found.notes}, indent=2, allow_nan=False)
