"""The HTML report of `fairteach teach`."""

import re
from html import escape
from importlib.metadata import version
from io import BytesIO

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fairteach.evaluation.held_out import Tree
from fairteach.report import taught
from fairteach.report.figures import RED, styled
from fairteach.report.html import document, image_html, table_html

SHOWN_COLUMNS = 7


def html(report: Tree, mix: pd.DataFrame, examples: pd.DataFrame) -> str:
    """`mix` has a `weight` and a `swapped` share for each group and label."""
    title = f"A model taught on {report['file']['name']}"
    colour = {"met": "holds", "not_met": "fails"}.get(report["verdict"], "")
    gains = "".join(f"<li>{_prose(line)}</li>" for line in taught.who_gained(report))
    parts = [
        f"<h1>{escape(title)}</h1><p>{_task(report)}</p>",
        f'<p><b class="{colour}">{escape(taught.verdict(report))}</b></p>',
        f"<p>{escape(taught.headline(report))}</p>",
        *(f'<p class="note">{_prose(warning)}</p>' for warning in report["warnings"]),
        f"<h2>Before and after</h2><p>{_before(report)}</p>",
        table_html(*taught.comparison(report)),
        f"<h2>Who gained and who lost</h2><ul>{gains}</ul>",
        "<p>A gain here is a right answer where there was a wrong one. Whether being flagged is "
        "good for a person depends on what the model is used for.</p>",
        image_html(_rates_figure(report), "Each group's rates before and after teaching"),
        table_html(*taught.rates(report)),
        "<h2>How the model was taught</h2><p>A generator made a <i>counterfactual</i> of each "
        "training row for each other group: a row that is like it, and typical of that group. A "
        "search then chose how much each kind of row counts. Counterfactuals are statistical "
        "matches, and say nothing certain about any one person.</p>",
        _mix_table(mix),
        _examples_table(examples),
        f"<h2>How the file was read</h2>{table_html(*taught.columns(report))}",
        f"<p>fairteach {version('fairteach')}, seed {report['seed']}. SHA-256 of the file: "
        f"<code>{report['file']['sha256']}</code>.</p>",
    ]
    return document(title, "\n".join(parts))


def _prose(text: str) -> str:
    return re.sub(r"`([^`]*)`", r"<code>\1</code>", escape(text))


def _task(report: Tree) -> str:
    groups, rows = " and ".join(f"`{group}`" for group in report["group"]), report["rows"]
    apart = ""
    if report["split_by"]:
        apart = (
            f" No `{report['split_by']}` is on both sides, but the intervals take the rows as "
            "independent, so they are too narrow if such rows are much alike."
        )
    return _prose(
        f"The model ({report['student']}) predicts `{report['label']}`, and "
        f"{'sees' if report['sees_group'] else 'never sees'} the group, given by {groups}. "
        f"It was taught to have the least {report['objective'].replace('_', ' ')} with a gap in "
        f"{report['criterion'].replace('_', ' ')} of at most {report['max_gap']:g}. It learnt from "
        f"{rows['training']:,} rows. All results are from {rows['held_out']:,} others, which were "
        f"held out at random and took no part in training.{apart}"
    )


def _before(report: Tree) -> str:
    if report["baseline"]:
        return _prose(f"Before is the deployed model, as given by `{report['baseline']}`.")
    return "Before is the same kind of model with the same objective, trained on the real rows."


@styled
def _rates_figure(report: Tree) -> bytes:
    groups = {name: group for name, group in report["by_group"].items() if group["constrained"]}
    figure = Figure(figsize=(9, 1.5 + 0.45 * len(groups)))
    panels = figure.subplots(1, 3, sharey=True)
    for axes, (rate, title) in zip(panels, taught.RATES.items(), strict=True):
        for side, colour, shift in [("before", "0.45", -0.15), ("after", RED, 0.15)]:
            found = [group[rate][side] for group in groups.values()]
            places = np.arange(len(groups)) + shift
            ends = np.array([share["interval"] or [np.nan] * 2 for share in found])
            axes.hlines(places, *ends.T, color=colour, linewidth=1)
            values = np.array([share["value"] for share in found], float)
            axes.plot(values, places, "o", color=colour, label=side.capitalize())
        axes.set_title(title)
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    panels[0].set_yticks(range(len(groups)), [name[:30] for name in groups])
    panels[0].set_ylim(len(groups) - 0.5, -0.5)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(png := BytesIO(), format="png", dpi=140)
    return png.getvalue()


def _mix_table(mix: pd.DataFrame) -> str:
    frame = pd.DataFrame(
        {
            "Weight of a row": mix["weight"].map("{:.2f}".format),
            "Of that, on counterfactuals": mix["swapped"].map("{:.0%}".format),
        }
    )
    caption = "The mix. taught.csv has these rows and weights, for any other learner."
    return table_html(frame.rename_axis(["Group", "Label"]).reset_index(), caption)


def _examples_table(examples: pd.DataFrame) -> str:
    """Of a wide table, the columns that change most often."""
    changes = examples.groupby(level=0).nunique().sum().sort_values(ascending=False, kind="stable")
    kept = examples.loc[:, examples.columns.isin(changes.index[:SHOWN_COLUMNS])]
    caption = "The first training rows of each group, each with its counterfactuals."
    if kept.shape != examples.shape:
        caption += f" Of {examples.shape[1]} columns, the {SHOWN_COLUMNS} that change most here."
    return table_html(kept.reset_index(allow_duplicates=True), caption)
