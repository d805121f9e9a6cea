"""Results as tables of text, with captions. Markdown, LaTeX and the reports all show these."""

from typing import NamedTuple

import pandas as pd

from fairteach.methods import TITLES
from fairteach.report.text import number, plus_minus

GAPS = {
    "equalized_odds": "the larger difference between groups, in true or in false positive rate",
    "equal_opportunity": "the difference between groups in true positive rate",
    "demographic_parity": "the difference between groups in positive rate",
}


class Captioned(NamedTuple):
    frame: pd.DataFrame
    caption: str


def results_table(summary: pd.DataFrame, title: str, preset: str, criterion: str) -> Captioned:
    lines = [
        {
            "Method": TITLES[row["method"]],
            "Error %": plus_minus(100 * row["error"], 100 * row["error_high"], 2),
            "Gap": plus_minus(row["gap"], row["gap_high"], 3),
            "Noise floor": f"{number(row['noise_floor'], 3)} ({number(row['noise_floor_95'], 3)})",
            "Paper: error %": f"{100 * row['paper_error']:.1f}".replace("nan", ""),
            "Paper: gap": f"{row['paper_gap']:.3f}".replace("nan", ""),
        }
        for row in summary.to_dict("records")
    ]
    frame, seeds = pd.DataFrame(lines), summary["seeds"].iloc[0]
    spread = (
        f"mean of {seeds} splits ± 95 % interval" if seeds > 1 else "one split, so no intervals"
    )
    caption = (
        f"{title}, {preset} preset. Test rows; {spread}. The gap is {GAPS[criterion]}. "
        "The noise floor is the mean (and 95th percentile) of the gap that a perfectly fair "
        "classifier shows by chance."
    )
    if summary["gap"].isna().any():
        caption += " A gap is undefined if some group has no test row with one of the labels."
    return Captioned(frame.loc[:, (frame != "").any()], caption)


def claims_table(claims: pd.DataFrame) -> Captioned:
    lines: dict[str, dict[str, str]] = {}
    for row in claims.to_dict("records"):
        scale, digits = (100, 2) if row["measure"] == "error" else (1, 3)
        difference = plus_minus(scale * row["difference"], scale * row["high"], digits, "+")
        line = lines.setdefault(row["claim"], {"Claim": row["claim"]})
        line[TITLES[row["method"]]] = f"{row['verdict']} ({difference})"
    caption = (
        "In brackets: the teacher's value minus the one it is compared with, on the same splits, "
        "± 95 % interval; error is in points. A claim holds if the whole interval is below zero, "
        "and fails if it is above."
    )
    return Captioned(pd.DataFrame(list(lines.values())), caption)


def rates_table(rates: pd.DataFrame) -> Captioned:
    names = {
        "tpr": "True positive rate",
        "fpr": "False positive rate",
        "positive_rate": "Positive rate",
    }
    frame = pd.DataFrame(
        {
            "Method": rates["method"].map(TITLES),
            "Group": rates["group"],
            "Test rows": rates["rows"].map("{:,.0f}".format),
            **{name: rates[key].map(lambda rate: number(rate, 3)) for key, name in names.items()},
        }
    )
    return Captioned(frame, "Each group's rates on test rows, averaged over the splits.")


def generator_table(quality: pd.DataFrame) -> Captioned:
    names = {"realism_auc": "Realism AUC", "leakage_auc": "Leakage AUC"}
    kinds = {"rank_correlation": "Rank correlation", "unchanged": "Share unchanged"}
    means = (
        quality.drop(columns="seed").groupby(["generator", "group"], sort=False).mean(skipna=False)
    )
    for column in means.columns.difference(list(names)):
        kind, _, feature = column.partition(":")
        names[column] = f"{kinds[kind]}: {feature}"
    headers = [
        f"{generator.replace('_', ' ').capitalize()}, into {group}"
        for generator, group in means.index
    ]
    frame = means.rename(columns=names).set_axis(headers).T.map(lambda value: number(value, 3))
    caption = (
        "Counterfactuals of test rows, averaged over the splits. Realism: how well boosted trees "
        "tell them from the group's real rows. Leakage: how well they read the group from the "
        "code U, or from the row itself for the flip. For both, 0.5 is ideal."
    )
    return Captioned(frame.rename_axis("Measure").reset_index(), caption)


def mixes_table(mixes: pd.DataFrame) -> Captioned:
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
    caption = "The mixes that the search found: median (and range) over the splits."
    return Captioned(frame.rename_axis(["Group", "Label"]).reset_index(), caption)
