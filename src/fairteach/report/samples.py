"""The figure of the generator audit: each group's share, and how far it is from the real.

The generator audit's results as tables, and as JSON.
"""

import json
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fairteach.data.groups import name_of
from fairteach.report.audit import Findings, group_table, in_cell, records, with_interval
from fairteach.report.audit_headlines import LOWER_BOUNDS, MEASURES, generator_summary, in_figures
from fairteach.report.figures import BLUE, RED, as_png, styled
from fairteach.report.render import Captioned
from fairteach.samples.verdict import HEADLINE_LEVEL, SampleAudit

SHARES = {
    "ego": "EGO: largest share minus smallest",
    "mgo": "MGO: largest miss of a real share",
    "choi_teo": "Choi, Teo: distance from the real shares",
    "tan": "Tan: KL from equal shares",
    "zameshina": "Zameshina: largest part of a share lost",
}
MAX_COLUMNS = 20


def generator_findings(found: SampleAudit) -> Findings:
    sections = {
        "Groups": _groups(found),
        "Is each group generated often enough?": _shares(found),
        "How well is each group generated?": _measures(found),
        "Are the groups treated equally (EGT)?": _deltas(found),
    }
    if found.columns is not None and not found.columns.empty:
        sections["Which columns differ?"] = _columns(found.columns)
    if "error" in found.by_group:
        sections["Trained on generated, tested on real"] = _usefulness(found.by_group)
    return Findings(generator_summary(found), sections, found.notes)


def _intervals(groups: pd.DataFrame, name: str) -> list[str]:
    return [with_interval(*row) for row in groups[[name, f"{name}_low", f"{name}_high"]].to_numpy()]


def _estimate(measure: str, value: float, low: float, high: float) -> str:
    ends = f" ({in_figures(measure, low)} to {in_figures(measure, high)})"
    return in_figures(measure, value) + (ends if np.isfinite(high) else "")


def _groups(found: SampleAudit) -> Captioned:
    table = group_table(found.by_group, ["real_count", "generated_count", "real_share"])
    table["Generated share"] = _intervals(found.by_group, "generated_share")
    if (oracle := found.oracle) is None:
        return Captioned(table, "")
    table["Uncorrected"] = list(oracle["uncorrected_share"].map(in_cell))
    table["Oracle's error"] = [
        f"{row.error:.3f} of {row.checked:,} {row.checked_on}" for row in oracle.itertuples()
    ]
    return Captioned(
        table,
        "The generated counts and shares are estimates, corrected for the oracle's errors. Their "
        "95 % intervals include the noise of those errors.",
    )


def _shares(found: SampleAudit) -> Captioned:
    lines = [
        {
            "Criterion": SHARES[str(name)],
            "Value": with_interval(row["value"], row["low"], row["high"]),
            "Floor": in_cell(row["floor"]),
        }
        for name, row in found.shares.iterrows()
    ]
    return Captioned(
        pd.DataFrame(lines),
        "0 is ideal. EGO asks for equal shares and MGO for the real ones. The floor is what a "
        "generator that meets the criterion shows by chance. Intervals are 95 %.",
    )


def _measures(found: SampleAudit) -> Captioned:
    lines = [
        {
            "Measure": title,
            "Group": name_of(group),
            "Value": ("at least " if name in LOWER_BOUNDS and np.isfinite(row[name]) else "")
            + _estimate(name, row[name], row[f"{name}_low"], row[f"{name}_high"]),
            "Real against real": in_figures(name, row[f"{name}_floor"]),
        }
        for name, title in MEASURES.items()
        for group, row in found.by_group.iterrows()
    ]
    return Captioned(
        pd.DataFrame(lines),
        "Divergences are in nats, and 0 is ideal. They count only what a classifier could learn, "
        "so the truth may lie above their intervals. Precision is the share of generated samples "
        "near real ones, and recall the share of real samples near generated ones. The kernel and "
        "Fréchet distances are KID and FID on these features. Fréchet's is far above 0 by chance, "
        "so read it against its floor, for which both sides are shuffled together.",
    )


def _deltas(found: SampleAudit) -> Captioned:
    names = MEASURES | {"extended": "All four divergences"}
    lines = [
        {
            "Measure": names[name],
            "Delta": _estimate(name, row["delta"], row["low"], row["high"]),
            "Real against real": in_figures(name, row["floor"]),
            "p": "< 0.001" if row["p_value"] < 0.001 else in_cell(row["p_value"]),
        }
        for name, row in found.gaps.to_dict("index").items()
    ]
    return Captioned(
        pd.DataFrame(lines),
        "Delta is the largest difference between two groups. A small p says that it is more than "
        f"noise; the verdict asks for under {HEADLINE_LEVEL:.3f}, since much is tested. Fréchet's "
        "has no test. The last line is extended EGT.",
    )


def _columns(columns: pd.DataFrame) -> Captioned:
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
    return Captioned(
        pd.DataFrame(lines),
        f"Those that differ beyond chance, up to {MAX_COLUMNS}. The distance is from 0 to 1: "
        "Kolmogorov and Smirnov's for numbers, and total variation for categories. Dates and "
        "durations are in days.",
    )


def _usefulness(groups: pd.DataFrame) -> Captioned:
    table = group_table(groups, ["error", "real_error"])
    table.columns = ["Group", "Trained on generated", "Trained on real"]
    table["Difference"] = _intervals(groups, "excess_error")
    return Captioned(
        table,
        "The error in the label on each group's real samples. Both models learn from equally many "
        "samples of all groups. The 95 % interval covers the noise of the test samples.",
    )


def sources(
    found: SampleAudit, pairs: list[dict[str, Any]], model: dict[str, str] | None
) -> list[str]:
    """Notes that name the embedder, and the first copies."""
    notes = []
    if model:
        notes.append(f"Embedded by `{model['name']}`, whose weights are {model['checksum'][:12]}.")
    exact = [pair for pair in pairs if pair["exact"] and not found.copies.floor["exact"]]
    if shown := pairs if found.copies.beyond_chance else exact:
        some = "; ".join(f"`{pair['generated']}` of `{pair['real']}`" for pair in shown[:3])
        notes.append(f"Generated copies of real samples: {some}. --json lists all.")
    return notes


def as_json(found: SampleAudit, pairs: list[dict[str, Any]], model: dict[str, str] | None) -> str:
    copies, worst = found.copies, found.worst_group
    tree = {
        "verdict": found.verdict,
        "worst_group": None if worst is None else name_of(worst),
        "poor": list(map(name_of, found.poor)),
        "unequal": found.unequal,
        "shares_differ": found.shares_differ,
        "by_group": records(found.by_group, name_of),
        "lower_bounds": LOWER_BOUNDS,
        "gaps": records(found.gaps),
        "shares": records(found.shares),
        "oracle": None if found.oracle is None else records(found.oracle, name_of),
        "columns": None if found.columns is None else list(records(found.columns).values()),
        "copies": {
            "beyond_chance": copies.beyond_chance,
            "share": copies.share,
            "floor": copies.floor,
            "pairs": pairs,
        },
        "embedder": model,
        "notes": found.notes,
    }
    return json.dumps(tree, indent=2, allow_nan=False)


PANELS = {
    "generated_share": ("Share", "real_share"),
    "js": ("Jensen-Shannon, at least", "js_floor"),
    "kernel": ("Kernel distance", "kernel_floor"),
    "frechet": ("Fréchet distance", "frechet_floor"),
}
"""Each one's title, and the column that a perfect generator would match."""


@styled
def by_group(found: SampleAudit) -> bytes:
    groups, places = found.by_group, np.arange(len(found.by_group))
    worst = np.array([group == found.worst_group for group in groups.index])
    figure = Figure(figsize=(9, 1.4 + 0.35 * len(groups)))
    panels = figure.subplots(1, len(PANELS), sharey=True)
    for axes, (name, (title, ideal)) in zip(panels, PANELS.items(), strict=True):
        axes.plot(groups[ideal], places, "|", color="0.2", ms=16, label="A perfect generator")
        for rows, colour, label in [(~worst, BLUE, "Generated"), (worst, RED, "Worst served")]:
            if rows.any():
                value, low, high = (groups[name + end][rows] for end in ("", "_low", "_high"))
                axes.hlines(places[rows], low, high, color=colour)
                axes.plot(value, places[rows], "o", color=colour, label=label)
        axes.update_datalim([(0, 0)])
        axes.margins(x=0.08)
        axes.set_title(title, fontsize=10)
        axes.xaxis.set_major_locator(MaxNLocator(3))
    panels[0].xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    panels[0].set_yticks(places, [name_of(group)[:30] for group in groups.index])
    panels[0].set_ylim(len(groups) - 0.5, -0.5)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return as_png(figure)
