"""The audits' results as tables, and those as text, JSON and HTML."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from fairteach.data.tabular.groups import name_of
from fairteach.metrics.audit import Audit
from fairteach.metrics.criteria import CRITERIA, TESTED
from fairteach.report.audit_headlines import MEASURES, classifier_summary, generator_summary
from fairteach.report.html import macros, render
from fairteach.report.tables import Captioned
from fairteach.report.text import number

if TYPE_CHECKING:  # scikit-learn takes seconds to import
    from fairteach.metrics.sample_audit import SampleAudit

SHARES = {
    "ego": "EGO: largest share minus smallest",
    "mgo": "MGO: largest miss of a real share",
    "choi_teo": "Choi, Teo: distance from the real shares",
    "tan": "Tan: KL from equal shares",
    "zameshina": "Zameshina: largest part of a share lost",
}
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


def _shown(value: Any) -> str:
    return f"{value:,}" if isinstance(value, int | np.integer) else number(value, 3)


def _with_interval(value: float, low: float, high: float) -> str:
    return _shown(value) + (f" ({low:.3f} to {high:.3f})" if np.isfinite(high) else "")


def _by_group(by_group: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    shown = {
        COLUMNS.get(name, name.replace("_", " ").capitalize()): by_group[name]
        .map(_shown)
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
    shown = _by_group(groups, [name for name in counts if name in groups])
    sections = {"Groups": Captioned(shown, caption)}
    if "tp" in groups:
        sections["Rates"] = Captioned(
            _by_group(groups, ["tpr", "fpr", "tnr", "precision", "npv"]),
            "TPR and TNR are the recall of the positives and of the negatives; precision and NPV "
            "are the share of right answers among positive and negative predictions. FPR is "
            "1 - TNR.",
        )
    if scores := [name for name in groups if "score" in name or name == "calibration_error"]:
        sections["Scores"] = Captioned(
            _by_group(groups, scores),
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
                "Difference": _with_interval(row["difference"], row["low"], row["high"]),
                "Ratio": _shown(row["ratio"]),
                "Noise floor": _shown(row["noise_floor"])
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
            "Difference": _with_interval(row["difference"], row["low"], row["high"]),
            "Ratio": _shown(row["ratio"]),
            "Noise floor": _shown(row["noise_floor_95"]),
        }
        for rate, table in reference.tables.items()
        for group, row in table.iterrows()
    ]
    return Captioned(
        pd.DataFrame(lines),
        "Each group's rate minus the reference's, and over it. A rate's 95 % intervals hold for "
        "all groups at once. The noise floor is the 95th percentile for that pair, if equal.",
    )


def generator_findings(found: "SampleAudit") -> Findings:
    groups, gaps = found.by_group, found.gaps
    names = MEASURES | {"extended": "All four divergences"}
    measures = [
        {
            "Measure": title,
            "Group": name_of(group),
            "Value": _with_interval(row[name], row[f"{name}_low"], row[f"{name}_high"]),
            "Real against real": _shown(row[f"{name}_floor"]),
        }
        for name, title in MEASURES.items()
        for group, row in groups.iterrows()
    ]
    deltas = [
        {
            "Measure": names[str(name)],
            "Delta": _with_interval(row["delta"], row["low"], row["high"]),
            "Real against real": _shown(row["floor"]),
            "p": "< 0.001" if row["p_value"] < 0.001 else _shown(row["p_value"]),
        }
        for name, row in gaps.iterrows()
    ]
    shares = [
        {
            "Criterion": SHARES[str(name)],
            "Value": _with_interval(row["value"], row["low"], row["high"]),
            "Floor": _shown(row["floor"]),
        }
        for name, row in found.shares.iterrows()
    ]
    sections = {
        "Groups": Captioned(_by_group(groups, list(groups)[:4]), ""),
        "Is each group generated often enough?": Captioned(
            pd.DataFrame(shares),
            "0 is ideal. EGO asks for equal shares and MGO for the real ones. The floor is what a "
            "generator that meets the criterion shows by chance. Intervals are 95 %.",
        ),
        "How well is each group generated?": Captioned(
            pd.DataFrame(measures),
            "Divergences are in nats, and 0 is ideal. They tend to be low where a difference is "
            "hard to learn. Precision is the share of generated samples near real ones, and "
            "recall the share of real samples near generated ones.",
        ),
        "Are the groups treated equally (EGT)?": Captioned(
            pd.DataFrame(deltas),
            "Delta is the largest difference between two groups. A small p says that it is more "
            "than noise; the summary asks for under 0.004, since much is tested. The last line is "
            "extended EGT.",
        ),
    }
    return Findings(generator_summary(found), sections, found.notes)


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


def as_html(findings: Findings, title: str, subject: str) -> str:
    return render("audit.html", title=title, subject=subject, found=findings)


def as_json(found: "Audit | SampleAudit", reference: Reference | None = None) -> str:
    """An undefined value is null. An infinite one is the text "inf"."""

    def plain(value: Any) -> Any:
        if isinstance(value, float) and not np.isfinite(value):
            return None if np.isnan(value) else "inf"
        return value

    def records(frame: pd.DataFrame, name: Callable[[Any], str] = str) -> dict[str, Any]:
        lines = {}
        for key, row in zip(frame.index, frame.to_dict("records"), strict=True):
            lines[name(key)] = line = {column: plain(value) for column, value in row.items()}
            if "low" in line:
                interval = [line.pop("low"), line.pop("high")]
                line["interval"] = None if None in interval else interval
        return lines

    tree: dict[str, Any] = {
        "by_group": records(found.by_group, name_of),
        "gaps": records(found.gaps),
    }
    if isinstance(found, Audit):
        tree["four_fifths"] = found.four_fifths
        tree["favourable"] = {"outcome": str(found.pos_label), "assumed": found.assumed}
        tree["beyond_chance"] = {
            rate: pair._asdict() | {"higher": name_of(pair.higher), "lower": name_of(pair.lower)}
            for rate, pair in found.beyond_chance.items()
        }
    else:
        tree["shares"] = records(found.shares)
        tree |= {"shares_differ": found.shares_differ, "unequal": found.unequal}
    if reference:
        rates = {rate: records(table, name_of) for rate, table in reference.tables.items()}
        tree["reference"] = {"group": reference.group, "rates": rates}
    return json.dumps(tree | {"notes": found.notes}, indent=2, allow_nan=False)
