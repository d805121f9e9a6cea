"""The table, the figures and the report of an experiment on equal treatment.

Throughout, `runs` has a line for each model, method, seed and group, and `summary` has one for each
model and method.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fairteach.egt.settings import AS_IT_COMES
from fairteach.metrics.intervals import Interval
from fairteach.pipeline.paper.figures import BLUE, GREEN, RED
from fairteach.report.blocks import Block, Paragraph, Picture, TextTable
from fairteach.report.render import Report, Section
from fairteach.report.text import number, with_change


class MethodStyle(NamedTuple):
    """How a way of training is named and drawn."""

    title: str
    colour: str
    marker: str


METHODS = {
    "ordinary": MethodStyle("Ordinary", "0.35", "o"),
    "reweighted": MethodStyle("Reweighted", GREEN, "s"),
    "minmax": MethodStyle("Min-max, raw", RED, "^"),
    "regularised": MethodStyle("Regularised, raw", "#E69F00", "v"),
    "calibrated": MethodStyle("Min-max, calibrated", BLUE, "D"),
    AS_IT_COMES: MethodStyle("Pretrained, as it comes", "#CC79A7", "P"),
}
MODELS = {
    "gaussian": "Gaussian denoiser",
    "softmax": "Softmax denoiser",
    "unet": "U-Net",
    "transformer": "Language model",
}
INTRODUCTION = (
    "A generator can make every group as often as it occurs (MGO), or all equally often (EGO), and "
    "still make some of them badly. Equalized generative treatment (EGT) asks that each group's "
    "samples be equally close to its real ones. Here one model is trained as usual, and then "
    "continued in five ways, for the same number of steps. Raw min-max and the raw penalty work on "
    "each group's loss. Calibrated min-max works on its loss above that of a specialist for the "
    "group."
)


def experiment_report(
    title: str, conclusions: list[str], results: TextTable, png: bytes, samples: Block
) -> Report:
    """Put an experiment's conclusions, its table, its figure and some samples into a report."""
    description = "Each group's Jensen-Shannon divergence against that of all groups, by method"
    how_to_read = "Lower is better on both axes. A line runs from the best seed to the worst."
    sections = [
        Section("", [Paragraph(INTRODUCTION)]),
        Section("Conclusions", [*map(Paragraph, conclusions), results]),
        Section(
            "Each group's quality, and the cost overall",
            [Picture(png, description), Paragraph(how_to_read)],
        ),
        Section("Samples", [samples]),
    ]
    return Report(f"Equal treatment: {title}", sections)


def results_table(runs: pd.DataFrame, summary: pd.DataFrame, subject: str) -> TextTable:
    """Tabulate each model and method. The caption starts with the sentence `subject`."""
    means = _mean_over_seeds(runs)
    was_classified = "in_own_group" in means
    lines = []
    for row in summary.to_dict("records"):
        by_group = means.loc[row["model"], row["method"]]
        line = {"Model": MODELS[row["model"]], "Training": METHODS[row["method"]].title}
        for group, js in by_group["js"].items():
            line[f"JS: {group}"] = number(js, 3)
        worst = number(row["worst"], 3)
        if row["method"] != "ordinary":
            worst = with_change(worst, _change(row, "ordinary"))
        line["Worst group"] = worst
        line["Overall"] = number(row["overall"], 3)
        line["EGO"] = number(row["ego"], 3)
        line["MGO"] = number(row["mgo"], 3)
        if was_classified:
            line["Least in own group"] = f"{by_group['in_own_group'].min():.0%}"
        lines.append(line)
    frame = pd.DataFrame(lines)
    if summary["model"].nunique() == 1:
        frame = frame.drop(columns="Model")

    caption = (
        f"{subject} Mean of {runs['seed'].nunique()} seeds. JS is Jensen-Shannon against held-out "
        "samples, in nats and a lower bound; real against real it is up to "
        f"{means['js_floor'].max():.3f}. The worst group is each seed's, and in brackets is its "
        "paired difference from ordinary training, ± 95 % interval. Overall weighs the groups by "
        "their real shares. EGO and MGO are those of samples that were asked for no group."
    )
    if was_classified:
        caption += " The last column is by a classifier of letters, for the group with the fewest."
    return TextTable(frame, caption)


def conclusions(runs: pd.DataFrame, summary: pd.DataFrame) -> list[str]:
    """Say for each model what ordinary training does, and what the remedies do."""
    means = _mean_over_seeds(runs)
    paragraphs = []
    for model, rows in summary.groupby("model", sort=False):
        by_method = rows.set_index("method").to_dict("index")
        ordinary = by_method["ordinary"]
        calibrated = by_method["calibrated"]
        js = means.loc[model, "ordinary"]["js"]
        paragraphs += [
            f"{MODELS[str(model)]}: trained as usual, it misses the real shares by "
            f"{ordinary['mgo']:.3f} (MGO). Its JS runs from {js.min():.3f} for `{js.idxmin()}` to "
            f"{js.max():.3f} for `{js.idxmax()}`.",
            f"Calibrated training takes the worst group from {ordinary['worst']:.3f} to "
            f"{calibrated['worst']:.3f}, and the JS overall from {ordinary['overall']:.3f} to "
            f"{calibrated['overall']:.3f}. For the worst group it is "
            f"{_against(calibrated, 'ordinary')}, and {_against(calibrated, 'reweighted')}.",
            f"Raw min-max is {_against(by_method['minmax'], 'ordinary')}.",
        ]
    return paragraphs


def _change(row: Mapping[Any, Any], rival: str) -> Interval:
    """Read the paired difference of a method's worst group from that of `rival`."""
    return Interval.of(row, f"over_{rival}", f"over_{rival}_")


def _against(row: Mapping[Any, Any], rival: str) -> str:
    change = _change(row, rival)
    if change.high < 0:
        comparison = "better than"
    elif change.low > 0:
        comparison = "worse than"
    else:
        comparison = "not told from"
    return with_change(f"{comparison} {rival} training", change)


def draw_groups(runs: pd.DataFrame, summary: pd.DataFrame) -> Figure:
    """Draw each group's JS against the JS overall, with a row of panels for each model."""
    models = list(summary["model"].unique())
    groups = list(_mean_over_seeds(runs).loc[models[0], "ordinary"].index)
    figure = Figure(figsize=(max(7, 2.7 * len(groups)), 0.9 + 2.6 * len(models)))
    panels = figure.subplots(len(models), len(groups), sharex="row", sharey="row", squeeze=False)
    js_by_seed = runs.groupby(["model", "method", "group"])["js"]
    for model, model_panels in zip(models, panels, strict=True):
        for row in summary[summary["model"] == model].to_dict("records"):
            title, colour, marker = METHODS[row["method"]]
            for axes, group in zip(model_panels, groups, strict=True):
                js = js_by_seed.get_group((model, row["method"], group))
                axes.vlines(row["overall"], js.min(), js.max(), color=colour, alpha=0.4)
                axes.plot(row["overall"], js.mean(), marker, color=colour, label=title)
        for axes, group in zip(model_panels, groups, strict=True):
            axes.set(title=group[:28], xlabel="JS overall")
            axes.update_datalim([(0, 0)])
            axes.locator_params(axis="x", nbins=3)
        model_panels[0].set_ylabel(f"{MODELS[model]}\nThe group's JS")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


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
