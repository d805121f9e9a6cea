"""The report of the generator audit: its tables, its figure and its JSON."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairteach.data.selection import name_of
from fairteach.embeddings.embedder import EmbeddedColumn
from fairteach.metrics.intervals import Interval
from fairteach.report.audit import group_table, in_cell, records
from fairteach.report.blocks import Headline, Note, Paragraph, Picture, TextTable
from fairteach.report.charts import BLACK, RED, Chart, NameAxis, NumberAxis, Panel, Points
from fairteach.report.render import Report, Section
from fairteach.report.samples_summary import LOWER_BOUNDS, MEASURE_TITLES, in_figures, summary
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
    "kernel": ("Kernel distance", "kernel_floor"),
    "frechet": ("Fréchet distance", "frechet_floor"),
}
"""For each column that the figure shows: its title, and the column that is its ideal."""
MAX_COLUMNS = 20
MAX_NAMED_COPIES = 3


class NamedCopy(NamedTuple):
    """A generated sample and the real one that it copies, each by its file name or its row."""

    generated: str
    real: str
    exact: bool


@dataclass(frozen=True)
class SampleOrigin:
    """What the report says of the files that were audited.

    Attributes
    ----------
    real, generated : str
        The files' names.
    groups : list of str
        The columns or comparisons that gave the groups.
    copies : list of NamedCopy
        The audit's copies.
    embedder : EmbeddedColumn or None
        The model that embedded the images or texts, if there were any.
    reader_notes : list of str
        How the files were read. The terminal's text leaves them out, for standard error.
    """

    real: str
    generated: str
    groups: list[str]
    copies: list[NamedCopy]
    embedder: EmbeddedColumn | None
    reader_notes: list[str]


def samples_report(audit: SampleAudit, origin: SampleOrigin) -> Report:
    """Build the report of `fairteach audit-samples`."""
    subject = f"Compared with {origin.real}, by {' and '.join(origin.groups)}."
    figure = Picture(
        partial(_draw_groups, audit), "Each group's share and distances, as in the tables below"
    )
    notes = audit.notes + _origin_notes(audit, origin)
    sections = [
        Section("", [Paragraph(subject)], only="page"),
        Section("", [*map(Headline, summary(audit)), figure, *map(Note, notes)]),
        Section("", [*map(Note, origin.reader_notes)], only="page"),
        Section("Groups", [_groups_table(audit)]),
        Section("Is each group generated often enough?", [_shares_table(audit.shares)]),
        Section("How well is each group generated?", [_measures_table(audit.by_group)]),
        Section("Are the groups treated equally (EGT)?", [_deltas_table(audit.gaps)]),
    ]
    if audit.columns is not None and not audit.columns.empty:
        sections.append(Section("Which columns differ?", [_columns_table(audit.columns)]))
    if "error" in audit.by_group:
        errors = _errors_table(audit.by_group)
        sections.append(Section("Trained on generated, tested on real", [errors]))
    data = _json_data(audit, origin, notes + origin.reader_notes)
    return Report(f"Audit of {origin.generated}", sections, data)


def _origin_notes(audit: SampleAudit, origin: SampleOrigin) -> list[str]:
    """Name the embedder, and the first of the copies that chance does not explain."""
    notes = []
    embedder = origin.embedder
    if embedder is not None:
        notes.append(f"Embedded by `{embedder.name}`, whose weights are {embedder.checksum[:12]}.")

    if audit.copies.beyond_chance:
        copies = origin.copies
    elif audit.copies.floor["exact"] == 0:
        copies = [copy for copy in origin.copies if copy.exact]
    else:
        copies = []
    if copies:
        pairs = [f"`{copy.generated}` of `{copy.real}`" for copy in copies[:MAX_NAMED_COPIES]]
        notes.append(f"Generated copies of real samples: {'; '.join(pairs)}. --json lists all.")
    return notes


def _json_data(audit: SampleAudit, origin: SampleOrigin, notes: list[str]) -> dict[str, Any]:
    embedder = None
    if origin.embedder is not None:
        embedder = {"name": origin.embedder.name, "checksum": origin.embedder.checksum}
    return {
        "verdict": audit.verdict,
        "worst_group": None if audit.worst_group is None else name_of(audit.worst_group),
        "poor": [name_of(group) for group in audit.poor],
        "unequal": audit.unequal,
        "shares_differ": audit.shares_differ,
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
            "pairs": [copy._asdict() for copy in origin.copies],
        },
        "embedder": embedder,
        "notes": notes,
    }


def _intervals(by_group: pd.DataFrame, column: str) -> list[Interval]:
    return [Interval.of(row, column, f"{column}_") for row in by_group.to_dict("records")]


def _measure_with_interval(measure: str, interval: Interval) -> str:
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
            interval = Interval.of(row, measure, f"{measure}_")
            value = _measure_with_interval(measure, interval)
            if measure in LOWER_BOUNDS and interval.defined:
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
            "Delta": _measure_with_interval(measure, Interval.of(row, "delta")),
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
    """Draw each group's share and distances beside those of a perfect generator."""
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
