"""The figures and tables of the lecture's examples, and of its case study."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy.special import betaincinv

from fairteach.metrics.rows import score_bins
from fairteach.pipeline.paper.figures import BLUE, RED, grid
from fairteach.pipeline.paper.tables import number_or_blank
from fairteach.report.blocks import TextTable
from fairteach.report.samples_summary import MEASURE_TITLES

MODELS = {
    "misplaced": "Right shares, wrong place",
    "js": "JS fit",
    "squared": "JS + squared penalty",
    "absolute": "JS + absolute penalty",
    "minmax": "Min-max of JS",
    "kl": "KL fit",
    "reverse_kl": "Reverse KL fit",
    "js_extended": "JS + penalty on all three",
    "all_extended": "All three + penalty on all three",
}
"""The title of each model of the two-group mixture."""
BEFORE_AND_AFTER_EGT = ["js", "squared", "absolute", "minmax"]


def fits(densities: pd.DataFrame, results: pd.DataFrame) -> Figure:
    """Draw each model's density over that of the real data."""
    js = results[results["divergence"] == "js"].set_index("model")
    figure, panels = grid(len(MODELS), columns=3, height=2.3)
    for axes, (model, title) in zip(panels, MODELS.items(), strict=True):
        axes.fill_between(densities["x"], densities["target"], color="0.8", label="Real data, P")
        axes.plot(densities["x"], densities[model], color=RED, label="Model, Q")
        axes.set_title(
            f"{title}\nJS: left {js['left'][model]:.3f}, right {js['right'][model]:.3f}",
            fontsize=10,
        )
        axes.set(xlim=(-6, 6), ylim=(0, 0.7), yticks=[])
        axes.grid(visible=False)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def fits_table(results: pd.DataFrame) -> TextTable:
    """Tabulate each model's divergences, and how far they differ between the groups."""
    lines = []
    for model, title in MODELS.items():
        by_divergence = results[results["model"] == model].set_index("divergence")
        js = by_divergence.loc["js"]
        delta = by_divergence["delta"]
        lines.append(
            {
                "Model": title,
                "JS overall": f"{js['overall']:.4f}",
                "JS of the worst group": f"{max(js['left'], js['right']):.4f}",
                "δ, JS": f"{delta['js']:.4f}",
                "δ, KL": f"{delta['kl']:.4f}",
                "δ, reverse KL": f"{delta['reverse_kl']:.4f}",
            }
        )
    caption = (
        "Exact divergences on the two-group mixture, in nats. δ is the difference between the "
        "groups. Every model has the real shares, a half each, so all have EGO and MGO."
    )
    return TextTable(pd.DataFrame(lines), caption)


def cost(results: pd.DataFrame) -> Figure:
    """Draw each group's divergence and the overall one, before and after EGT training."""
    js = results[results["divergence"] == "js"].set_index("model").loc[BEFORE_AND_AFTER_EGT]
    figure = Figure(figsize=(9, 3.6))
    axes = figure.subplots()
    places = np.arange(len(js))
    width = 0.27
    series = [
        ("left", "Left group", BLUE, -width),
        ("right", "Right group", RED, 0),
        ("overall", "Overall", "0.4", width),
    ]
    for column, name, colour, offset in series:
        bars = axes.bar(places + offset, js[column], width, color=colour, label=name)
        axes.bar_label(bars, fmt="{:.3f}", fontsize=8)
    axes.set(xticks=places, xticklabels=[MODELS[model] for model in js.index])
    axes.set(ylabel="Jensen-Shannon divergence", title="What equal treatment costs overall")
    axes.grid(axis="x", visible=False)
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def theory_table(checks: pd.DataFrame) -> TextTable:
    """Tabulate the checks of the lecture's three results."""
    frame = pd.DataFrame(
        {
            "Result": checks["result"],
            "Divergence": checks["divergence"].map(MEASURE_TITLES),
            "Overall": checks["overall"].map("{:.4f}".format),
            "δ": checks["delta"].map("{:.4f}".format),
            "Above the bound by": [number_or_blank(slack, 4) for slack in checks["slack"]],
            "Verdict": checks["holds"].map({True: "holds", False: "fails"}),
        }
    )
    return TextTable(frame, "For the lower bound: the model of the grid that comes closest to it.")


def label_by_score(label: np.ndarray, score: np.ndarray, group: np.ndarray) -> pd.DataFrame:
    """Give the share with label 1 in each group and bin of a score, with Jeffreys' 95 % interval.

    The interval is stretched to hold a share of 0 or 1.
    """
    cells = pd.DataFrame({"score": score, "share": label}).groupby([group, score_bins(score)])
    means = cells.mean()
    positives = cells["share"].sum()
    negatives = cells.size() - positives
    low = betaincinv(positives + 0.5, negatives + 0.5, 0.025)
    high = betaincinv(positives + 0.5, negatives + 0.5, 0.975)
    means["low"] = np.minimum(low, means["share"])
    means["high"] = np.maximum(high, means["share"])
    return means.reset_index(0, names=["group", "bin"])


def case_study(by_score: pd.DataFrame, by_group: pd.DataFrame, title: str) -> Figure:
    """Draw what a score means in each group, and beside it each group's error rates."""
    figure = Figure(figsize=(9, 3.8))
    left, right = figure.subplots(1, 2)
    width = 0.8 / len(by_group)
    for position, (group, rates) in enumerate(by_group.iterrows()):
        curve = by_score[by_score["group"] == group]
        (line,) = left.plot(curve["score"], curve["share"], "o-", label=group)
        left.vlines(curve["score"], curve["low"], curve["high"], color=line.get_color())
        right.bar(np.arange(2) + width * (position + 0.5) - 0.4, rates[["fpr", "fnr"]], width)
    left.set(xlabel="Score", ylabel="Share with label 1", title="Sufficiency: what a score means")
    right.set(xticks=[0, 1], xticklabels=["False positive rate", "False negative rate"])
    right.set_title("Separation: who bears the errors")
    right.grid(axis="x", visible=False)
    for axes in (left, right):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(handles=left.get_lines(), loc="outside lower center", ncols=4)
    figure.suptitle(title)
    return figure


def impossibility(curve: pd.DataFrame) -> Figure:
    """Draw the least gap that a classifier can have in all three criteria, and its bound."""
    figure = Figure(figsize=(9, 3.6))
    axes = figure.subplots()
    difference = curve["difference"]
    axes.plot(difference, curve["least_gap"], "o-", color=BLUE, label="Best classifier on a grid")
    axes.plot(difference, difference / 2, "--", color="0.4", label="Proven bound")
    axes.set(xlabel="Difference in base rates", ylabel="Largest of the three gaps")
    axes.set_title("Independence, separation and sufficiency together")
    axes.legend()
    return figure
