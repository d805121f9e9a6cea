"""The table, the figures and the report of an experiment on equal treatment.

Throughout, `runs` has a line for each model, method, seed and group, and `summary` has one for each
model and method.
"""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairteach.egt.evaluation import JUDGES
from fairteach.egt.settings import AS_IT_COMES, BY_NOISE, SPECIALISTS
from fairteach.metrics.intervals import Interval
from fairteach.pipeline.paper.figures import BLUE, GREEN, RED
from fairteach.pipeline.paper.tables import number_or_blank
from fairteach.report.blocks import Block, Paragraph, Picture, TextTable
from fairteach.report.render import Report, Section
from fairteach.report.text import number, with_change

METHODS = {
    AS_IT_COMES: "Pretrained, as it comes",
    "ordinary": "Ordinary",
    "reweighted": "Reweighted",
    "reweighted_longer": "Reweighted, longer",
    "minmax": "Min-max, raw",
    BY_NOISE: "Min-max, by noise level",
    "regularised": "Regularised, raw",
    "calibrated": "Min-max, calibrated",
    SPECIALISTS: "Specialists",
    "ordinary_selected": "Ordinary, selected",
    "reweighted_selected": "Reweighted, selected",
    "specialists_selected": "Specialists, selected",
}
"""The titles, in the order in which the methods are shown."""
RECOMMENDED = "specialists_selected"
MODELS = {
    "gaussian": "Gaussian denoiser",
    "softmax": "Softmax denoiser",
    "unet": "U-Net",
    "transformer": "Language model",
}
JUDGE_TITLES = dict(zip(JUDGES, ["Independent judge", "Related judge"], strict=True))
GROUP_COLOURS = [BLUE, RED, GREEN, "#E69F00", "#CC79A7"]
GROUP_MARKERS = "os^Dv<>PXhp*"
INTRODUCTION = (
    "A generator can make every group as often as it occurs (MGO), or all equally often (EGO), and "
    "still make some of them badly. Equalized generative treatment (EGT) asks that each group's "
    "samples be equally close to its real ones. Here one model is trained as usual, and then "
    "continued in several ways. A specialist is a copy that continues on one group alone. Raw "
    "min-max and the raw penalty work on each group's loss, and calibrated min-max on its loss "
    "above the specialist's. Selection draws more samples than it needs, and keeps within each "
    "group those that a classifier finds too rare. The independent judge compares samples on "
    "features that this classifier did not use, and the related judge on features of its kind."
)


def experiment_report(
    title: str, conclusions: list[str], results: TextTable, png: bytes, samples: Block
) -> Report:
    """Put an experiment's conclusions, its table, its figure and some samples into a report."""
    description = "Each group's Jensen-Shannon divergence, by method and judge"
    how_to_read = "Further left is better. A line runs from the best seed to the worst."
    sections = [
        Section("", [Paragraph(INTRODUCTION)]),
        Section("Conclusions", [*map(Paragraph, conclusions), results]),
        Section("Each group's quality", [Picture(png, description), Paragraph(how_to_read)]),
        Section("Samples", [samples]),
    ]
    return Report(f"Equal treatment: {title}", sections)


def in_order(frame: pd.DataFrame) -> pd.DataFrame:
    """Sort lines by their method, as `METHODS` has them."""
    return frame.sort_values("method", key=pd.Index(METHODS).get_indexer, kind="stable")


def results_table(runs: pd.DataFrame, summary: pd.DataFrame, subject: str) -> TextTable:
    """Tabulate each model and method. The caption starts with the sentence `subject`."""
    means = _mean_over_seeds(runs)
    was_classified = "in_own_group" in means
    lines = []
    for row in summary.to_dict("records"):
        by_group = means.loc[row["model"], row["method"]]
        line = {
            "Model": MODELS[row["model"]],
            "Method": METHODS[row["method"]],
            "Steps": f"{row['steps']:,.0f}",
            "Draws": f"{row['draws']:.3g}",
            "Worst group": _worst_group(row, JUDGES[0]),
            "Overall": number(row["overall"], 3),
            "Related judge: worst group": _worst_group(row, JUDGES[1]),
            "Related judge: overall": number(row["related_overall"], 3),
            "Least recall": number(by_group["recall"].min(), 2),
            "MGO": number_or_blank(row["mgo"], 3),
        }
        if was_classified:
            line["Least in own group"] = f"{by_group['in_own_group'].min():.0%}"
        lines.append(line)
    frame = pd.DataFrame(lines)
    if summary["model"].nunique() == 1:
        frame = frame.drop(columns="Model")

    floor = means[[f"{judge}js_floor" for judge in JUDGES]].max(axis=None)
    caption = (
        f"{subject} Mean of {runs['seed'].nunique()} seeds. Steps are all those of training, and "
        "draws are for each kept sample, at the real shares. The worst group and overall are "
        "Jensen-Shannon against held-out samples, in nats and a lower bound; real against real it "
        f"is up to {floor:.3f}. The worst group is each seed's, and in brackets is its paired "
        "difference from reweighting, ± 95 % interval. Overall weighs the groups by their real "
        "shares. MGO is that of samples that were asked for no group; where it is blank, a method "
        "makes whatever shares it is asked for."
    )
    if was_classified:
        caption += " The last column is by a classifier of letters, for the group with the fewest."
    return TextTable(frame, caption)


def _worst_group(row: Mapping[Any, Any], judge: str) -> str:
    worst = number(row[f"{judge}worst"], 3)
    if row["method"] == "reweighted":
        return worst
    return with_change(worst, _change(row, f"{judge}over_reweighted"))


def conclusions(runs: pd.DataFrame, summary: pd.DataFrame) -> list[str]:
    """Say for each model what ordinary training does, and what the remedies do."""
    means = _mean_over_seeds(runs)
    paragraphs = []
    for model, rows in summary.groupby("model", sort=False):
        by_method = rows.set_index("method").to_dict("index")
        ordinary = by_method["ordinary"]
        selected = by_method[RECOMMENDED]
        js = means.loc[model, "ordinary"]["js"]
        paragraphs += [
            f"{MODELS[str(model)]}: trained as usual, it misses the real shares by "
            f"{ordinary['mgo']:.3f} (MGO). Its JS runs from {js.min():.3f} for `{js.idxmin()}` to "
            f"{js.max():.3f} for `{js.idxmax()}`.",
            f"Selecting from specialists takes the worst group from {ordinary['worst']:.3f} to "
            f"{selected['worst']:.3f}, and the JS overall from {ordinary['overall']:.3f} to "
            f"{selected['overall']:.3f}. For the worst group it is {_against(selected)}. By the "
            f"related judge it is {_against(selected, JUDGES[1])}.",
            f"Calibrated min-max is {_against(by_method['calibrated'])}, and raw min-max is "
            f"{_against(by_method['minmax'])}.",
        ]
    return paragraphs


def _change(row: Mapping[Any, Any], name: str) -> Interval:
    return Interval.of(row, name, f"{name}_")


def _against(row: Mapping[Any, Any], judge: str = JUDGES[0]) -> str:
    """Compare a method's worst group with that of reweighting."""
    change = _change(row, f"{judge}over_reweighted")
    if change.high < 0:
        comparison = "better than"
    elif change.low > 0:
        comparison = "worse than"
    else:
        comparison = "not told from"
    return with_change(f"{comparison} reweighting", change)


def draw_groups(runs: pd.DataFrame) -> Figure:
    """Draw each group's JS by method, in a panel for each model and judge."""
    models = list(runs["model"].unique())
    figure = Figure(figsize=(9, 0.5 + 4 * len(models)))
    panels = figure.subplots(len(models), len(JUDGES), sharey="row", squeeze=False)
    for model, model_panels in zip(models, panels, strict=True):
        for judge, axes in zip(JUDGES, model_panels, strict=True):
            _draw_panel(axes, runs[runs["model"] == model], f"{judge}js")
            axes.set_title(f"{MODELS[model]}: {JUDGE_TITLES[judge].lower()}")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def _draw_panel(axes: Axes, runs: pd.DataFrame, measure: str) -> None:
    methods = list(in_order(runs)["method"].unique())
    groups = runs.groupby("group")["real_share"].mean().sort_values(ascending=False).index
    offsets = np.linspace(-0.2, 0.2, len(groups))
    for group, offset, colour, marker in zip(groups, offsets, cycle(GROUP_COLOURS), GROUP_MARKERS):
        of_group = runs[runs["group"] == group].groupby("method")[measure]
        js = of_group.agg(["min", "mean", "max"]).loc[methods]
        heights = np.arange(len(methods)) + offset
        axes.hlines(heights, js["min"], js["max"], color=colour, alpha=0.4)
        axes.plot(js["mean"], heights, marker, color=colour, markersize=5, label=group[:28])
    axes.set_yticks(range(len(methods)), [METHODS[method] for method in methods])
    axes.set(xlabel="The group's JS", xlim=(0, None), ylim=(len(methods) - 0.5, -0.5))


def contact_sheet(strips: dict[str, np.ndarray]) -> Figure:
    """Draw a line of images, [image, row, column, channel], for each title."""
    figure = Figure(figsize=(10, 0.2 + 0.62 * len(strips)))
    for axes, (title, images) in zip(figure.subplots(len(strips)), strips.items(), strict=True):
        axes.imshow(np.hstack(list(images)), interpolation="nearest")
        axes.set(xticks=[], yticks=[])
        axes.set_ylabel(title, rotation=0, ha="right", va="center", fontsize=8)
    return figure


def _mean_over_seeds(runs: pd.DataFrame) -> pd.DataFrame:
    """Average by model, method and group. Groups stay in their order, the largest first."""
    ordered = runs.sort_values("real_share", ascending=False, kind="stable")
    means = ordered.groupby(["model", "method", "group"], sort=False).mean(numeric_only=True)
    return means.sort_index(level=["model", "method"], sort_remaining=False)
