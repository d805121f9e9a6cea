"""Results as tables of text, with captions. Markdown, LaTeX and the reports all show these."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from fairteach.baselines.registry import METHODS
from fairteach.report.text import number, plus_minus, with_change

GAPS = {
    "equalized_odds": "the larger difference between groups, in true or in false positive rate",
    "summed_odds": "the sum of the differences between groups in true and in false positive rate",
    "equal_opportunity": "the difference between groups in true positive rate",
    "demographic_parity": "the difference between groups in positive rate",
}
VERDICTS = "A claim holds if the whole interval is below zero, and fails if it is above."
MEASURES = {
    "realism_auc": "Realism AUC",
    "leakage_auc": "Leakage AUC",
    "rank_correlation": "Rank correlation",
    "unchanged": "Share unchanged",
    "flipped": "Judged to be in the new group",
    "label_kept_positive": "Label still seen, where it was seen before",
    "label_kept_negative": "Label still not seen, where it was not",
    "pixel_change": "Mean change of a pixel, of the range",
    "images": "Images",
    "positives": "Images on which the label was seen",
}


class Captioned(NamedTuple):
    frame: pd.DataFrame
    caption: str


@dataclass(frozen=True)
class About:
    """What every table and figure of a data set must say of its run."""

    title: str
    preset: str
    criterion: str
    rows: int
    subset_of: int | None = None
    images: dict[str, Any] | None = None
    """Their `side`, the student's `network` and `epochs`, and the `route` of `gft`."""
    missed: int = 0
    """For how many seeds the tuned mix did not meet its tolerance while it was searched for."""
    objective: str = "error"
    titles: dict[str, str] = field(default_factory=dict)
    """Those of the entries under `methods:`."""

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**json.loads(path.read_text()))

    def title_of(self, method: str) -> str:
        return self.titles.get(method) or METHODS[method].title

    @property
    def error_name(self) -> str:
        return self.objective.replace("_", " ")

    @property
    def label(self) -> str:
        subset = f" (a subset: {self.rows:,} of {self.subset_of:,})" if self.subset_of else ""
        size = f", {self.images['side']} pixels" if self.images else ""
        return f"{self.title}{subset}, {self.preset} preset{size}"

    @property
    def repeat(self) -> str:
        return "seed" if self.images else "split"

    @property
    def teaching(self) -> str:
        if not self.images:
            return ""
        network = {"small_cnn": "a small CNN", "vgg16": "VGG-16"}[self.images["network"]]
        fast = "GFT and the tuned mixes" if self.images["route"] == "fast" else "The tuned mixes"
        return (
            f" The student is {network}, taught for {self.images['epochs']} epochs. {fast} take "
            "the fast route: they learn on a linear head over frozen features, then teach the "
            "whole network. Intervals cover both the seeds and the choice of test images."
        )


def results_table(summary: pd.DataFrame, about: About) -> Captioned:
    lines = [
        {
            "Method": about.title_of(row["method"]),
            f"{about.error_name.capitalize()} %": plus_minus(
                100 * row["error"], 100 * row["error_high"], 2
            ),
            "Gap": plus_minus(row["gap"], row["gap_high"], 3),
            "Noise floor": f"{number(row['noise_floor'], 3)} ({number(row['noise_floor_95'], 3)})",
            "Paper: error %": f"{100 * row['paper_error']:.1f}".replace("nan", ""),
            "Paper: gap": f"{row['paper_gap']:.3f}".replace("nan", ""),
        }
        for row in summary.to_dict("records")
    ]
    frame, seeds = pd.DataFrame(lines), summary["seeds"].iloc[0]
    spread = f"mean of {seeds} {about.repeat}s ± 95 % interval"
    spread = spread if seeds > 1 else f"one {about.repeat}, so no intervals"
    caption = (
        f"{about.label}. Test rows; {spread}. The gap is {GAPS[about.criterion]}. "
        "The noise floor is the mean (and 95th percentile) of the gap that a perfectly fair "
        f"classifier shows by chance.{about.teaching}"
    )
    if about.objective != "error":
        caption += " Of these methods, only the tuned mix aims at balanced error."
    if about.missed:
        caption += f" For {about.missed} of the {about.repeat}s, no tuned mix met max_gap."
    if summary["gap"].isna().any():
        caption += " A gap is undefined if some group has no test row with one of the labels."
    return Captioned(frame.loc[:, (frame != "").any()], caption)


def methods_table(methods: Iterable[str], about: About) -> Captioned:
    made = {name: method.description for name, method in METHODS.items()}
    lines = [
        (about.title_of(name), made.get(name, "By its entry in params.yaml.")) for name in methods
    ]
    return Captioned(pd.DataFrame(lines, columns=["Method", "How the classifier is made"]), "")


def claims_table(claims: pd.DataFrame, about: About) -> Captioned:
    lines: dict[str, dict[str, str]] = {}
    for row in claims.to_dict("records"):
        line = lines.setdefault(row["claim"], {"Claim": row["claim"]})
        said = with_change(row["verdict"], row["difference"], row["high"], row["measure"])
        line[about.title_of(row["method"])] = said
    caption = (
        f"{about.label}. In brackets: the teacher's value minus the one it is compared with, on "
        f"the same {about.repeat}s, ± 95 % interval; error is in points. {VERDICTS}"
    )
    return Captioned(pd.DataFrame(list(lines.values())), caption)


def dynamics_table(claims: pd.DataFrame, label: str) -> Captioned:
    lines = [
        {
            "Claim": row["claim"],
            "Measured as": row["measure"],
            "Verdict": with_change(row["verdict"], row["difference"], row["high"]),
        }
        for row in claims.to_dict("records")
    ]
    caption = f"{label}. The teacher's own episodes; mean over seeds ± 95 % interval. {VERDICTS}"
    return Captioned(pd.DataFrame(lines), caption)


def rates_table(rates: pd.DataFrame, about: About) -> Captioned:
    names = {
        "tpr": "True positive rate",
        "fpr": "False positive rate",
        "positive_rate": "Positive rate",
    }
    frame = pd.DataFrame(
        {
            "Method": rates["method"].map(about.title_of),
            "Group": rates["group"],
            "Test rows": rates["rows"].map("{:,.0f}".format),
            **{name: rates[key].map(lambda rate: number(rate, 3)) for key, name in names.items()},
        }
    )
    caption = f"{about.label}. Each group's rates on test rows, averaged over the {about.repeat}s."
    return Captioned(frame, caption)


def generator_table(quality: pd.DataFrame, about: About) -> Captioned:
    means = (
        quality.drop(columns="seed").groupby(["generator", "group"], sort=False).mean(skipna=False)
    )
    kinds = {"learned": "Learned", "flip_only": "No edit" if about.images else "Flip only"}
    lines = []
    for column, values in means.items():
        kind, _, feature = str(column).partition(":")
        line = {"Measure": MEASURES[kind] + (f": {feature}" if feature else "")}
        for (generator, group), value in values.items():
            digits = 0 if kind in ("images", "positives") else 3
            line[f"{kinds[generator]}, into {group}"] = number(value, digits)
        lines.append(line)
    caption = (
        "Counterfactuals of test images, as seen by a reweighed judge that learnt from real "
        "images only. Realism: how well boosted trees on the judge's features tell them from the "
        "group's real images; 0.5 is ideal."
        if about.images
        else "Counterfactuals of test rows, averaged over the splits. Realism: how well boosted "
        "trees tell them from the group's real rows. Leakage: how well they read the group from "
        "the code U, or from the row itself for the flip. For both, 0.5 is ideal."
    )
    return Captioned(pd.DataFrame(lines), f"{about.label}. {caption}")


def mixes_table(mixes: pd.DataFrame, about: About) -> Captioned:
    cell = ["seed", "group", "label"]
    weight = mixes.groupby(cell)["weight"].sum()
    swapped = 1 - mixes[mixes["group"] == mixes["version"]].groupby(cell)["weight"].sum() / weight

    def spread(values: pd.Series) -> pd.Series:
        return values.groupby(["group", "label"]).agg(
            lambda seeds: f"{seeds.median():.2f} ({seeds.min():.2f} to {seeds.max():.2f})"
        )

    frame = pd.DataFrame(
        {"Weight of a row": spread(weight), "Counterfactual share": spread(swapped)}
    )
    caption = f"{about.label}. The tuned mixes: median (and range) over the {about.repeat}s."
    return Captioned(frame.rename_axis(["Group", "Label"]).reset_index(), caption)
