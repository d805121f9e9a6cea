"""The report of the generator audit: its tables, its figure and its JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from fairteach.data.selection import name_of
from fairteach.embeddings.embedder import EmbeddedColumn
from fairteach.metrics.intervals import Interval
from fairteach.report.audit import group_table, in_cell, records
from fairteach.report.blocks import Block, Bullets, Headline, Note, Paragraph, Picture, TextTable
from fairteach.report.charts import BLACK, RED, Chart, NameAxis, NumberAxis, Panel, Points
from fairteach.report.render import Report, Section
from fairteach.report.samples_summary import (
    LOWER_BOUNDS,
    MEASURE_TITLES,
    in_figures,
    main_findings,
    summary,
    verdict_sentence,
)
from fairteach.samples.verdict import HEADLINE_LEVEL, SampleAudit

SHARE_TITLES = {
    "ego": "EGO: largest share minus smallest",
    "mgo": "MGO: largest miss of a real share",
    "choi_teo": "Choi, Teo: distance from the real shares",
    "tan": "Tan: KL from equal shares",
    "zameshina": "Zameshina: largest part of a share lost",
}
PANELS = {
    "generated_share": ("Share", "real_share"),
    "js": ("Jensen-Shannon, at least", "js_floor"),
    "recall": ("Recall", "recall_floor"),
}
"""For each column that the figure shows: its title, and the column that is its ideal."""
DIVERGENCE_CAPTION = (
    "The divergence is Jensen-Shannon's, and a lower bound: 0 if a group's generated samples "
    "cannot be told from its real ones, and 0.693 if they always can."
)
MAX_GROUPS = 6
MAX_WARNINGS = 3
MAX_COLUMNS = 20
MAX_NAMED_COPIES = 3


class NamedCopy(NamedTuple):
    """A generated sample and the real one that it copies, each by its file name or its row."""

    generated: str
    real: str
    exact: bool


@dataclass(frozen=True)
class SampleOrigin:
    """What a report says of the files of samples.

    Attributes
    ----------
    real, generated : str
        The files' names.
    groups : list of str
        The columns or comparisons that gave the groups.
    embedder : EmbeddedColumn or None
        The model that embedded the images or texts, if there were any.
    file_notes : list of str
        How the files were read and written. The terminal prints them only if it is verbose.
    """

    real: str
    generated: str
    groups: list[str]
    embedder: EmbeddedColumn | None
    file_notes: list[str]

    @property
    def subject(self) -> str:
        """The sentence under a page's title."""
        return f"Compared with {self.real}, by {' and '.join(self.groups)}."

    @property
    def notes(self) -> list[str]:
        """How the samples were read and embedded."""
        if self.embedder is None:
            return self.file_notes
        checksum = self.embedder.checksum[:12]
        embedded = f"Embedded by `{self.embedder.name}`, whose weights are {checksum}."
        return [embedded, *self.file_notes]

    @property
    def embedder_data(self) -> dict[str, str] | None:
        """The embedder, for JSON."""
        if self.embedder is None:
            return None
        return {"name": self.embedder.name, "checksum": self.embedder.checksum}


def samples_report(audit: SampleAudit, origin: SampleOrigin, copies: list[NamedCopy]) -> Report:
    """Build the report of `fairteach audit-samples`: one screen, and then the detail."""
    figure = Picture(partial(_draw_groups, audit), "Each group's share, divergence and recall")
    notes = audit.notes + _copies_notes(audit, copies) + origin.notes
    details: dict[str, list[Block]] = {
        "All findings": [Bullets(summary(audit))],
        "Is each group generated often enough?": [
            _groups_table(audit),
            _shares_table(audit.shares),
        ],
        "How well is each group generated?": [_measures_table(audit.by_group)],
        "Are the groups treated equally (EGT)?": [_deltas_table(audit.gaps)],
    }
    if audit.columns is not None and not audit.columns.empty:
        details["Which columns differ?"] = [_columns_table(audit.columns)]
    if "error" in audit.by_group:
        details["Trained on generated, tested on real"] = [_errors_table(audit.by_group)]
    details["Notes"] = [Bullets(notes)]

    tone: Literal["good", "bad"] | None = "good" if audit.verdict == "fine" else "bad"
    if audit.verdict == "too few samples":
        tone = None
    answer: list[Block] = [
        Headline(verdict_sentence(audit), tone),
        _overview_table(audit),
        *map(Paragraph, main_findings(audit)),
        *warning_blocks(audit.warnings),
        figure,
    ]
    sections = [
        Section("", [Paragraph(origin.subject)], only="page"),
        Section("", answer),
        *(Section(title, blocks, detail=True) for title, blocks in details.items()),
    ]
    data = audit_data(audit)
    data.update(embedder=origin.embedder_data, notes=notes)
    data["copies"]["pairs"] = [copy._asdict() for copy in copies]
    return Report(f"Audit of {origin.generated}", sections, data)


def warning_blocks(warnings: list[str]) -> list[Note]:
    """Show the first warnings, and count the others, which are among the notes."""
    if len(warnings) <= MAX_WARNINGS:
        return [*map(Note, warnings)]
    others = f"The notes have {len(warnings) - MAX_WARNINGS + 1} more warnings."
    return [*map(Note, warnings[: MAX_WARNINGS - 1]), Note(others)]


def first_rows(table: pd.DataFrame, badness: pd.Series) -> pd.DataFrame:
    """Keep the groups that fit a first screen: all of them, or else the worst."""
    if len(table) <= MAX_GROUPS:
        return table
    worst = np.argsort(-badness.to_numpy(), kind="stable")[: MAX_GROUPS - 1]
    others = dict.fromkeys(table, "") | {"Group": f"and {len(table) - len(worst)} more"}
    return pd.concat([table.iloc[worst], pd.DataFrame([others])])


def _overview_table(audit: SampleAudit) -> TextTable:
    groups = audit.by_group
    table = pd.DataFrame(
        {
            "Group": [name_of(group) for group in groups.index],
            "Real": [f"{share:.1%}" for share in groups["real_share"]],
            "Generated": [f"{share:.1%}" for share in groups["generated_share"]],
            "Divergence": [in_figures("js", value) for value in groups["js"]],
        }
    )
    badness = audit.badness(audit.unequal[0] if audit.unequal else "js")
    return TextTable(first_rows(table, badness), DIVERGENCE_CAPTION)


def _copies_notes(audit: SampleAudit, copies: list[NamedCopy]) -> list[str]:
    """Name the first of the copies that chance does not explain."""
    if not audit.copies.beyond_chance:
        copies = [copy for copy in copies if copy.exact and audit.copies.floor["exact"] == 0]
    if not copies:
        return []
    pairs = [f"`{copy.generated}` of `{copy.real}`" for copy in copies[:MAX_NAMED_COPIES]]
    return [f"Generated copies of real samples: {'; '.join(pairs)}. --json lists all."]


def audit_data(audit: SampleAudit) -> dict[str, Any]:
    """Return an audit's findings and numbers, for JSON."""
    return {
        "verdict": audit.verdict,
        "worst_group": None if audit.worst_group is None else name_of(audit.worst_group),
        "poor": [name_of(group) for group in audit.poor],
        "unequal": audit.unequal,
        "shares_differ": audit.shares_differ,
        "size": audit.size,
        "by_group": records(audit.by_group, name_of),
        "lower_bounds": LOWER_BOUNDS,
        "gaps": records(audit.gaps),
        "shares": records(audit.shares),
        "oracle": None if audit.oracle is None else records(audit.oracle, name_of),
        "columns": None if audit.columns is None else audit.columns.to_dict("records"),
        "copies": {
            "beyond_chance": audit.copies.beyond_chance,
            "share": audit.copies.share,
            "floor": audit.copies.floor,
        },
        "warnings": audit.warnings,
    }


def _intervals(by_group: pd.DataFrame, column: str) -> list[Interval]:
    return [Interval.of(row, column, f"{column}_") for row in by_group.to_dict("records")]


def measure_with_interval(measure: str, group: Mapping[Any, Any]) -> str:
    """Write one measure of a group's row in `by_group`, with its interval."""
    return _with_interval(measure, Interval.of(group, measure, f"{measure}_"))


def _with_interval(measure: str, interval: Interval) -> str:
    value = in_figures(measure, interval.value)
    if not interval.bounded:
        return value
    return f"{value} ({in_figures(measure, interval.low)} to {in_figures(measure, interval.high)})"


def _groups_table(audit: SampleAudit) -> TextTable:
    table = group_table(audit.by_group, ["real_count", "generated_count", "real_share"])
    shares = _intervals(audit.by_group, "generated_share")
    table["Generated share"] = [f"{share:.3f}" for share in shares]
    if audit.oracle is None:
        return TextTable(table)
    table["Uncorrected"] = [in_cell(share) for share in audit.oracle["uncorrected_share"]]
    table["Oracle's error"] = [
        f"{row.error:.3f} of {row.checked:,} {row.checked_on}" for row in audit.oracle.itertuples()
    ]
    return TextTable(
        table,
        "The generated counts and shares are estimates, corrected for the oracle's errors. Their "
        "95 % intervals include the noise of those errors.",
    )


def _shares_table(shares: pd.DataFrame) -> TextTable:
    lines = [
        {
            "Criterion": SHARE_TITLES[criterion],
            "Value": f"{Interval.of(row, 'value'):.3f}",
            "Floor": in_cell(row["floor"]),
        }
        for criterion, row in shares.to_dict("index").items()
    ]
    return TextTable(
        pd.DataFrame(lines),
        "0 is ideal. EGO asks for equal shares and MGO for the real ones. The floor is what a "
        "generator that meets the criterion shows by chance. Intervals are 95 %.",
    )


def _measures_table(by_group: pd.DataFrame) -> TextTable:
    lines = []
    for measure, title in MEASURE_TITLES.items():
        for group, row in by_group.to_dict("index").items():
            value = measure_with_interval(measure, row)
            if measure in LOWER_BOUNDS and not np.isnan(row[measure]):
                value = f"at least {value}"
            lines.append(
                {
                    "Measure": title,
                    "Group": name_of(group),
                    "Value": value,
                    "Real against real": in_figures(measure, row[f"{measure}_floor"]),
                }
            )
    return TextTable(
        pd.DataFrame(lines),
        "Divergences are in nats, and 0 is ideal. They count only what a classifier could learn, "
        "so the truth may lie above their intervals. Precision is the share of generated samples "
        "near real ones, and recall the share of real samples near generated ones. The kernel and "
        "Fréchet distances are KID and FID on these features. Fréchet's is far above 0 by chance, "
        "so read it against its floor, for which both sides are shuffled together.",
    )


def _deltas_table(gaps: pd.DataFrame) -> TextTable:
    titles = MEASURE_TITLES | {"extended": "All four divergences"}
    lines = [
        {
            "Measure": titles[measure],
            "Delta": _with_interval(measure, Interval.of(row, "delta")),
            "Real against real": in_figures(measure, row["floor"]),
            "p": "< 0.001" if row["p_value"] < 0.001 else in_cell(row["p_value"]),
        }
        for measure, row in gaps.to_dict("index").items()
    ]
    return TextTable(
        pd.DataFrame(lines),
        "Delta is the largest difference between two groups. A small p says that it is more than "
        f"noise; the verdict asks for under {HEADLINE_LEVEL:.3f}, since much is tested. Fréchet's "
        "has no test. The last line is extended EGT.",
    )


def _columns_table(columns: pd.DataFrame) -> TextTable:
    lines = [
        {
            "Group": row.group,
            "Column": str(row.column),
            "Distance": in_cell(row.distance),
            "Most changed": row.statistic,
            "Real": f"{row.real:.4g}",
            "Generated": f"{row.generated:.4g}",
        }
        for row in columns.head(MAX_COLUMNS).itertuples()
    ]
    return TextTable(
        pd.DataFrame(lines),
        f"Those that differ beyond chance, up to {MAX_COLUMNS}. The distance is from 0 to 1: "
        "Kolmogorov and Smirnov's for numbers, and total variation for categories. Dates and "
        "durations are in days.",
    )


def _errors_table(by_group: pd.DataFrame) -> TextTable:
    table = group_table(by_group, ["error", "real_error"])
    table.columns = ["Group", "Trained on generated", "Trained on real"]
    table["Difference"] = [f"{excess:.3f}" for excess in _intervals(by_group, "excess_error")]
    return TextTable(
        table,
        "The error in the label on each group's real samples. Both models learn from equally many "
        "samples of all groups. The 95 % interval covers the noise of the test samples.",
    )


def _draw_groups(audit: SampleAudit) -> str:
    """Draw each group's share, divergence and recall beside those of a perfect generator."""
    names = [name_of(group) for group in audit.by_group.index]
    is_worst = np.array([group == audit.worst_group for group in audit.by_group.index])
    groups = audit.by_group.reset_index(drop=True)  # the index is now the place on the y-axis
    worst = groups[is_worst]
    others = groups[~is_worst]

    panels = []
    for column, (title, ideal) in PANELS.items():
        of_others = Interval.of(others, column, f"{column}_")
        of_worst = Interval.of(worst, column, f"{column}_")
        marks = [
            Points(groups[ideal], groups.index, "tick", label="A perfect generator", colour=BLACK),
            Points(of_others, others.index, label="Generated"),
            Points(of_worst, worst.index, label="Worst served", colour=RED),
        ]
        x = NumberAxis(percent=column == "generated_share", with_zero=True)
        panels.append(Panel(marks, x, title))
    return Chart(panels, NameAxis(names)).to_svg()
