"""The figures and tables of the lecture's examples."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fairteach.pipeline.paper.figures import grid
from fairteach.report.audit_headlines import MEASURES
from fairteach.report.figures import BLUE, RED
from fairteach.report.render import Captioned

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
EGT = ["js", "squared", "absolute", "minmax"]


def fits(densities: pd.DataFrame, results: pd.DataFrame) -> Figure:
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


def cost(results: pd.DataFrame) -> Figure:
    """Each group's divergence and the overall one, before and after EGT training."""
    js = results[results["divergence"] == "js"].set_index("model").loc[EGT]
    figure = Figure(figsize=(9, 3.6))
    axes, places = figure.subplots(), np.arange(len(js))
    bars = {
        "left": ("Left group", BLUE),
        "right": ("Right group", RED),
        "overall": ("Overall", "0.4"),
    }
    for offset, (column, (name, colour)) in enumerate(bars.items()):
        drawn = axes.bar(places + 0.27 * (offset - 1), js[column], 0.27, color=colour, label=name)
        axes.bar_label(drawn, fmt="{:.3f}", fontsize=8)
    axes.set(xticks=places, xticklabels=[MODELS[name] for name in EGT])
    axes.set(ylabel="Jensen-Shannon divergence", title="What equal treatment costs overall")
    axes.grid(axis="x", visible=False)
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def case_study(by_score: pd.DataFrame, by_group: pd.DataFrame, title: str) -> Figure:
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
    figure = Figure(figsize=(9, 3.6))
    axes = figure.subplots()
    axes.plot(
        curve["difference"], curve["least_gap"], "o-", color=BLUE, label="Best classifier on a grid"
    )
    axes.plot(curve["difference"], curve["difference"] / 2, "--", color="0.4", label="Proven bound")
    axes.set(xlabel="Difference in base rates", ylabel="Largest of the three gaps")
    axes.set_title("Independence, separation and sufficiency together")
    axes.legend()
    return figure


def fits_table(results: pd.DataFrame) -> Captioned:
    by_model = results.set_index(["model", "divergence"])
    lines = [
        {
            "Model": title,
            "JS overall": f"{by_model['overall'][model, 'js']:.4f}",
            "JS of the worst group": f"{by_model.loc[(model, 'js'), ['left', 'right']].max():.4f}",
            **{
                f"δ, {name}": f"{by_model['delta'][model, key]:.4f}"
                for key, name in [("js", "JS"), ("kl", "KL"), ("reverse_kl", "reverse KL")]
            },
        }
        for model, title in MODELS.items()
    ]
    caption = (
        "Exact divergences on the two-group mixture, in nats. δ is the difference between the "
        "groups. Every model has the real shares, a half each, so all have EGO and MGO."
    )
    return Captioned(pd.DataFrame(lines), caption)


def theory_table(checks: pd.DataFrame) -> Captioned:
    frame = pd.DataFrame(
        {
            "Result": checks["result"],
            "Divergence": checks["divergence"].map(MEASURES),
            "Overall": checks["overall"].map("{:.4f}".format),
            "δ": checks["delta"].map("{:.4f}".format),
            "Above the bound by": checks["slack"].map("{:.4f}".format).replace("nan", ""),
            "Verdict": checks["holds"].map({True: "holds", False: "fails"}),
        }
    )
    return Captioned(frame, "For the lower bound: the model of the grid that comes closest to it.")
