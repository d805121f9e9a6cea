"""The tables, figure and conclusions of an experiment on equal treatment."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fairteach.egt.settings import AS_IT_COMES
from fairteach.metrics.intervals import Interval
from fairteach.report.figures import BLUE, RED
from fairteach.report.render import Captioned
from fairteach.report.text import number, with_change

METHODS = {
    "ordinary": ("Ordinary", "0.35", "o"),
    "reweighted": ("Reweighted", "#009E73", "s"),
    "minmax": ("Min-max, raw", RED, "^"),
    "regularised": ("Regularised, raw", "#E69F00", "v"),
    "calibrated": ("Min-max, calibrated", BLUE, "D"),
    AS_IT_COMES: ("Pretrained, as it comes", "#CC79A7", "P"),
}
"""Each one's title, colour and marker."""
MODELS = {
    "gaussian": "Gaussian denoiser",
    "softmax": "Softmax denoiser",
    "unet": "U-Net",
    "transformer": "Language model",
}


def table(runs: pd.DataFrame, summary: pd.DataFrame, subject: str) -> Captioned:
    means, lines = _means(runs), []
    for row in summary.to_dict("records"):
        groups, method = means.loc[row["model"], row["method"]], row["method"]
        line = {"Model": MODELS[row["model"]], "Training": METHODS[method][0]}
        line |= {f"JS: {group}": number(js, 3) for group, js in groups["js"].items()}
        line["Worst group"] = number(row["worst"], 3)
        if method != "ordinary":
            line["Worst group"] = with_change(line["Worst group"], _change(row, "ordinary"))
        line |= {name: number(row[name.lower()], 3) for name in ("Overall", "EGO", "MGO")}
        if "in_own_group" in groups:
            line["Least in own group"] = f"{groups['in_own_group'].min():.0%}"
        lines.append(line)
    frame = pd.DataFrame(lines)
    caption = (
        f"{subject} Mean of {runs['seed'].nunique()} seeds. JS is Jensen-Shannon against held-out "
        f"samples, in nats and a lower bound; real against real it is up to "
        f"{means['js_floor'].max():.3f}. The worst group is each seed's, and in brackets is its "
        "paired difference from ordinary training, ± 95 % interval. Overall weighs the groups by "
        "their real shares. EGO and MGO are those of samples that were asked for no group."
    )
    if "in_own_group" in means:
        caption += " The last column is by a classifier of letters, for the group with the fewest."
    return Captioned(
        frame if summary["model"].nunique() > 1 else frame.drop(columns="Model"), caption
    )


def conclusions(runs: pd.DataFrame, summary: pd.DataFrame) -> list[str]:
    """Of each model: what ordinary training does, and what the remedies do."""
    means, lines = _means(runs), []
    for model, own in summary.groupby("model", sort=False):
        rows, js = own.set_index("method").to_dict("index"), means.loc[model, "ordinary"]["js"]
        ordinary, ours = rows["ordinary"], rows["calibrated"]
        lines += [
            f"{MODELS[str(model)]}: trained as usual, it misses the real shares by "
            f"{ordinary['mgo']:.3f} (MGO). Its JS runs from {js.min():.3f} for `{js.idxmin()}` to "
            f"{js.max():.3f} for `{js.idxmax()}`.",
            f"Calibrated training takes the worst group from {ordinary['worst']:.3f} to "
            f"{ours['worst']:.3f}, and the JS overall from {ordinary['overall']:.3f} to "
            f"{ours['overall']:.3f}. For the worst group it is {_against(ours, 'ordinary')}, and "
            f"{_against(ours, 'reweighted')}.",
            f"Raw min-max is {_against(rows['minmax'], 'ordinary')}.",
        ]
    return lines


def figure(runs: pd.DataFrame, summary: pd.DataFrame) -> Figure:
    """Each group's JS against the JS overall: a panel for each group, and a row for each model."""
    means, models = _means(runs), list(summary["model"].unique())
    groups = list(means.loc[models[0], "ordinary"].index)
    drawing = Figure(figsize=(max(7, 2.7 * len(groups)), 0.9 + 2.6 * len(models)))
    panels = drawing.subplots(len(models), len(groups), sharex="row", sharey="row", squeeze=False)
    for model, row in zip(models, panels, strict=True):
        for line in summary[summary["model"] == model].to_dict("records"):
            title, colour, marker = METHODS[line["method"]]
            own = runs[(runs["model"] == model) & (runs["method"] == line["method"])]
            for axes, group in zip(row, groups, strict=True):
                js = own["js"][own["group"] == group]
                axes.vlines(line["overall"], js.min(), js.max(), color=colour, alpha=0.4)
                axes.plot(line["overall"], js.mean(), marker, color=colour, label=title)
                axes.set(title=group[:28], xlabel="JS overall")
                axes.update_datalim([(0, 0)])
                axes.locator_params(axis="x", nbins=3)
        row[0].set_ylabel(f"{MODELS[model]}\nThe group's JS")
    drawing.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return drawing


def contact_sheet(rows: dict[str, np.ndarray]) -> Figure:
    """A line of images, [image, row, column, channel], for each title."""
    drawing = Figure(figsize=(10, 0.2 + 0.62 * len(rows)))
    for axes, (title, images) in zip(drawing.subplots(len(rows)), rows.items(), strict=True):
        axes.imshow(np.hstack(list(images)), interpolation="nearest")
        axes.set(xticks=[], yticks=[])
        axes.set_ylabel(title, rotation=0, ha="right", va="center", fontsize=8)
    return drawing


def _means(runs: pd.DataFrame) -> pd.DataFrame:
    """Groups stay in their order, the largest first."""
    ordered = runs.sort_values("real_share", ascending=False, kind="stable")
    means = ordered.groupby(["model", "method", "group"], sort=False).mean(numeric_only=True)
    return means.sort_index(level=["model", "method"], sort_remaining=False)


def _change(row: dict, rival: str) -> Interval:
    return Interval.of(row, f"over_{rival}", f"over_{rival}_")


def _against(row: dict, rival: str) -> str:
    change = _change(row, rival)
    word = "better than" if change.high < 0 else "worse than" if change.low > 0 else "not told from"
    return with_change(f"{word} {rival} training", change)
