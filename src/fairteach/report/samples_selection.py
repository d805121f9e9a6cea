"""The report of a selection: what it did for each group, and what to do next."""

from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from fairteach.data.selection import name_of
from fairteach.metrics.intervals import Interval
from fairteach.report.audit import records
from fairteach.report.blocks import Block, Bullets, Headline, Paragraph, Picture, TextTable
from fairteach.report.charts import GREY, Chart, NameAxis, NumberAxis, Panel, Points
from fairteach.report.render import Report, Section
from fairteach.report.samples import (
    DIVERGENCE_CAPTION,
    SampleOrigin,
    audit_data,
    first_rows,
    measure_with_interval,
    warning_blocks,
)
from fairteach.report.samples_summary import MEASURE_TITLES, in_figures, some_names
from fairteach.samples.selection import Selection

AMPLE_DRAWS = 12
"""With so many draws for each kept sample, more of them gain little."""
MAX_RECALL_LOSS = 0.1


def selection_report(selection: Selection, origin: SampleOrigin, shares: str, out: str) -> Report:
    """Build the report of `fairteach select-samples`, which kept those `shares` in `out`."""
    groups = selection.by_group
    n_drawn = selection.before.copies.n_generated
    which = "the real shares" if shares == "real" else "equal shares"
    if selection.before.oracle is not None:
        which += ", as far as an oracle can tell the groups"
    written = f"Wrote {out}: {len(selection.positions):,} of {n_drawn:,} samples, with {which}."
    if groups["js_after"].notna().any():
        size = selection.after.size
        written += f" Each group is judged on {size:,} real samples that the selector never saw."
    answer: list[Block] = [
        _headline(selection),
        Paragraph(written),
        _overview_table(groups),
        *map(Paragraph, _next_steps(selection)),
        *warning_blocks(selection.warnings + _harms(selection)),
        Picture(partial(_draw_groups, selection), "Each group's divergence and recall"),
    ]
    notes = selection.notes + origin.notes
    sections = [
        Section("", [Paragraph(origin.subject)], only="page"),
        Section("", answer),
        Section("What was kept of each group?", [_kept_table(groups)], detail=True),
        Section("Every measure, before and after", [_measures_table(selection)], detail=True),
        Section("Notes", [Bullets(notes)], detail=True),
    ]
    data = {
        "out": out,
        "shares": shares,
        "by_group": records(groups, name_of),
        "before": audit_data(selection.before),
        "after": audit_data(selection.after),
        "embedder": origin.embedder_data,
        "warnings": selection.warnings + _harms(selection),
        "notes": notes,
        "positions": selection.positions.tolist(),
        "groups": [name_of(group) for group in selection.groups],
    }
    return Report(f"Selection from {origin.generated}", sections, data)


def _measured(selection: Selection, when: Literal["before", "after"]) -> pd.DataFrame:
    """Return an audit's measures of the real groups. Those that it could not compare have none."""
    groups = selection.by_group
    measures = getattr(selection, when).by_group.reindex(groups.index).reset_index(drop=True)
    return measures.where(groups[f"js_{when}"].notna().reset_index(drop=True), axis=0)


def _judged(selection: Selection) -> pd.DataFrame:
    """Give each judged group's divergence before and after, and the noise of their difference."""
    before = _measured(selection, "before")
    after = _measured(selection, "after")
    table = pd.DataFrame(
        {
            "before": before["js"],
            "after": after["js"],
            "noise": np.hypot(before["js_high"] - before["js"], after["js_high"] - after["js"]),
        }
    )
    return table.set_axis(selection.by_group.index).dropna()


def _headline(selection: Selection) -> Headline:
    judged = _judged(selection)
    if judged.empty:
        return Headline("There are too few samples to judge the selection.")
    before = judged["before"].max()
    after = judged["after"].max()
    noise = judged["noise"].iloc[judged["before"].argmax()]
    what = "The worst group's divergence"
    if len(judged) < len(selection.by_group):
        what = "Among the groups that can be judged, the worst divergence"
    change = f"from {in_figures('js', before)} to {in_figures('js', after)}"
    if after < before - noise:
        return Headline(f"{what} fell {change}.", "good")
    if after > before + noise:
        return Headline(f"{what} rose {change}.", "bad")
    return Headline(f"{what} went {change}, which is within its noise.")


def _next_steps(selection: Selection) -> list[str]:
    """Name the groups that still differ from the real ones, and what would help each."""
    groups = selection.by_group
    poor = groups[groups.index.isin(selection.after.poor) & groups["js_after"].notna()]
    poor = poor.sort_values("js_after", ascending=False)
    has_few = (poor["drawn"] < AMPLE_DRAWS * poor["kept"]) & (poor["random_part"] == 0)
    lines = []
    if has_few.any():
        lines.append(
            f"Still unlike the real samples: {some_names(poor.index[has_few])}. Draw more to "
            "choose from, or keep fewer."
        )
    if not has_few.all():
        lines.append(
            f"More draws would do little for {some_names(poor.index[~has_few])}: that needs more "
            "real samples, or a better generator."
        )
    return lines


def _harms(selection: Selection) -> list[str]:
    """Warn of the groups that lost by the selection."""
    judged = _judged(selection)
    groups = selection.by_group
    worse = judged.index[judged["after"] > judged["before"] + judged["noise"]]
    narrower = groups.index[groups["recall_after"] < groups["recall_before"] - MAX_RECALL_LOSS]
    warnings = []
    if len(worse):
        warnings.append(f"The divergence rose for {some_names(worse)}. Give more real samples.")
    if len(narrower):
        warnings.append(
            f"Recall fell by over {MAX_RECALL_LOSS} for {some_names(narrower)}. Keep more samples."
        )
    return warnings


def _changes(groups: pd.DataFrame, measure: str, spec: str) -> list[str]:
    """Write each group's value before and after."""
    cells = []
    for before, after in groups[[f"{measure}_before", f"{measure}_after"]].to_numpy():
        ends = ["undefined" if np.isnan(value) else f"{value:{spec}}" for value in (before, after)]
        cells.append("undefined" if set(ends) == {"undefined"} else " to ".join(ends))
    return cells


def _overview_table(groups: pd.DataFrame) -> TextTable:
    table = pd.DataFrame(
        {
            "Group": [name_of(group) for group in groups.index],
            "Kept": [f"{count:,}" for count in groups["kept"]],
            "Divergence": _changes(groups, "js", ".3f"),
            "Recall": _changes(groups, "recall", ".2f"),
            "Copies": _changes(groups, "copies", ".1%"),
        }
    )
    return TextTable(
        first_rows(table, groups["js_before"]),
        f"Before and after. {DIVERGENCE_CAPTION} Recall is the share of real samples near "
        "generated ones. Copies repeat a real sample, exactly or nearly, and may do so by chance.",
    )


def _kept_table(groups: pd.DataFrame) -> TextTable:
    table = pd.DataFrame(
        {
            "Group": [name_of(group) for group in groups.index],
            "Drawn": [f"{count:,}" for count in groups["drawn"]],
            "Kept": [f"{count:,}" for count in groups["kept"]],
            "At random": [f"{part:.0%}" for part in groups["random_part"]],
            "Copies": _changes(groups, "copies", ".1%"),
        }
    )
    return TextTable(
        table,
        "Part of a group is kept at random where the selector's choice would cost too much recall, "
        "and all of it if there are too few samples to learn from.",
    )


def _measures_table(selection: Selection) -> TextTable:
    names = [name_of(group) for group in selection.by_group.index]
    before = _measured(selection, "before").to_dict("records")
    after = _measured(selection, "after").to_dict("records")
    lines = []
    for measure, title in MEASURE_TITLES.items():
        for name, old, new in zip(names, before, after, strict=True):
            lines.append(
                {
                    "Measure": title,
                    "Group": name,
                    "Before": measure_with_interval(measure, old),
                    "After": measure_with_interval(measure, new),
                    "Real against real": in_figures(measure, old[f"{measure}_floor"]),
                }
            )
    return TextTable(
        pd.DataFrame(lines),
        "The measures of `fairteach audit-samples`, with 95 % intervals. The divergences are lower "
        "bounds, in nats.",
    )


def _draw_groups(selection: Selection) -> str:
    before = _measured(selection, "before")
    after = _measured(selection, "after")
    panels = []
    for measure, title in {"js": "Jensen-Shannon, at least", "recall": "Recall"}.items():
        old = Interval.of(before, measure, f"{measure}_")
        new = Interval.of(after, measure, f"{measure}_")
        marks = [
            Points(old, before.index - 0.15, "ring", label="All generated samples", colour=GREY),
            Points(new, after.index + 0.15, label="Those that were kept"),
        ]
        panels.append(Panel(marks, NumberAxis(with_zero=True), title))
    names = [name_of(group) for group in selection.by_group.index]
    return Chart(panels, NameAxis(names)).to_svg()
