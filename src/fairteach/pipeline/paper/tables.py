"""Results as tables of text, with captions. Markdown, LaTeX and the reports all show these."""

from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from fairteach.baselines.registry import METHODS
from fairteach.embeddings.weights import UNTRAINED
from fairteach.metrics.intervals import FEWEST, Interval
from fairteach.pipeline.evaluation.claims import AT_EQUAL_GAP, BEST
from fairteach.pipeline.paper.about import About
from fairteach.report.render import Captioned
from fairteach.report.text import GAPS, RATES, number, with_change, with_interval

MEASURES = {
    "realism_auc": "Realism AUC",
    "leakage_auc": "Leakage AUC",
    "rank_correlation": "Rank correlation",
    "unchanged": "Share unchanged",
    "flipped": "Judged to be in the new group",
    "label_kept_positive": "Label still seen, where it was seen before",
    "label_kept_negative": "Label still not seen, where it was not",
    "label_accuracy": "Balanced accuracy on the true label",
    "pixel_change": "Mean change of a pixel, of the range",
    "images": "Images",
    "positives": "Images on which the label was seen",
}
BEST_PEER = (
    "The best peer is the best of all peers, with and without our caution and our objective. It "
    "is picked on the test rows, which can only favour the peers."
)


def results_table(summary: pd.DataFrame, about: About) -> Captioned:
    lines, marks = [], []
    for row in summary.to_dict("records"):
        own = about.marks(row["method"], row["gap"])
        marks += own
        floor, floor_95 = number(row["noise_floor"], 3), number(row["noise_floor_95"], 3)
        lines.append(
            {
                "Method": about.title_of(row["method"]),
                about.error_column: with_interval(
                    Interval.of(row, "error", "error_"), percent=True
                ),
                "Gap": ", ".join([with_interval(Interval.of(row, "gap", "gap_")), *own]),
                "Tolerance": about.tolerances.get(row["method"], ""),
                "Noise floor": f"{floor} ({floor_95})",
                "Paper: error %": f"{100 * row['paper_error']:.1f}".replace("nan", ""),
                "Paper: gap": f"{row['paper_gap']:.3f}".replace("nan", ""),
            }
        )
    frame = pd.DataFrame([*lines, *about.constant_lines()]).fillna("")
    sentences = [
        f"{about.label}. Test rows; {about.with_intervals}. The gap is {GAPS[about.criterion]}.",
        "The noise floor is the mean (and 95th percentile) of the gap that a perfectly fair "
        "classifier shows by chance.",
        "A tolerance is a gap, unless its argument is named." if about.tolerances else "",
        about.teaching,
        about.plain_error_note(summary["method"]),
        about.explain(marks),
    ]
    if summary["gap"].isna().any():
        sentences.append("A gap is undefined if some group has no test row with one of the labels.")
        frame.loc[len(lines) :, "Gap"] = "undefined"  # that of the constant predictor too
    return Captioned(frame.loc[:, (frame != "").any()], " ".join(filter(None, sentences)))


def methods_table(methods: Iterable[str], about: About) -> Captioned:
    made = {name: method.description for name, method in METHODS.items()}
    lines = [
        (about.title_of(name), made.get(name, "By its entry in params.yaml.")) for name in methods
    ]
    return Captioned(pd.DataFrame(lines, columns=["Method", "How the classifier is made"]), "")


def claims_table(claims: pd.DataFrame, about: About) -> Captioned:
    lines: dict[str, dict[str, str]] = defaultdict(dict)
    for row in claims.to_dict("records"):
        title = about.title_of(row["method"])
        lines[row["claim"]][title] = with_change(
            row["verdict"], Interval.of(row), row["measure"] == "error"
        )
        if row["claim"] == AT_EQUAL_GAP.format(BEST) and pd.notna(row["peer"]):
            lines["That peer"][title] = about.title_of(row["peer"])
            lines["That gap"][title] = number(row["gap"], 3)
    caption = (
        f"{about.label}. In brackets: the method's value minus the one it is compared with, on "
        f"the same test rows; {about.with_intervals}. Differences in {about.error_name} are in "
        f"points. {_how_judged(about)}"
    )
    if "That peer" in lines:
        caption += (
            " At equal gap, a rival is read off its curve at the method's mean test gap, or at its "
            f"own least gap if that is larger, and its lead there then fails no claim. {BEST_PEER}"
        )
    frame = pd.DataFrame([{"Claim": claim, **said} for claim, said in lines.items()])
    return Captioned(frame.fillna(""), caption)


def _how_judged(about: About) -> str:
    if about.seeds < FEWEST:
        return f"A verdict needs at least {FEWEST} {about.repeat}s."
    return "A claim holds if the whole interval is below zero, and fails if it is above."


def dynamics_table(claims: pd.DataFrame, about: About) -> Captioned:
    lines = [
        {
            "Claim": row["claim"],
            "Measured as": row["measure"],
            "Verdict": with_change(row["verdict"], Interval.of(row)),
        }
        for row in claims.to_dict("records")
    ]
    caption = (
        f"{about.label}. The teacher's own episodes; {about.with_intervals}. {_how_judged(about)}"
    )
    return Captioned(pd.DataFrame(lines), caption)


def rates_table(rates: pd.DataFrame, about: About) -> Captioned:
    frame = pd.DataFrame(
        {
            "Method": rates["method"].map(about.title_of),
            "Group": rates["group"],
            "Test rows": rates["rows"].map("{:,.0f}".format),
            **{name: rates[key].map(lambda rate: number(rate, 3)) for key, name in RATES.items()},
        }
    )
    caption = f"{about.label}. Each group's rates on test rows; {about.averaged}."
    return Captioned(frame, caption)


def flips_table(summary: pd.DataFrame, about: About) -> Captioned:
    """Each method's flips, beside its error and gap."""
    lines = [
        {
            "Method": about.title_of(row["method"]),
            about.error_column: number(100 * row["error"], 2),
            "Gap": number(row["gap"], 3),
            "Flips %": with_interval(Interval.of(row, "flips", "flips_"), percent=True),
            "Column only %": number(100 * row["column_only"], 2),
            "Floor %": number(100 * row["floor"], 2),
        }
        for row in summary.to_dict("records")
    ]
    examiner = (
        "The counterfactuals are the face edits, which do not all convince, so these flips are "
        "rough. Methods that learnt from those edits, and thresholds, are not examined."
        if about.images
        else "The counterfactuals come from the sequential generator, which taught no method. "
        "Column only: the flips if nothing but the group changes. A random method draws the same "
        "numbers for all versions of a row. Predictions that were made elsewhere are not examined."
    )
    caption = (
        f"{about.label}. The share of test decisions that change in another group; "
        f"{about.with_intervals}. {examiner} Floor: the flips that the groups' different shares of "
        "positive decisions imply."
    )
    frame = pd.DataFrame(lines)
    return Captioned(frame.drop(columns=["Column only %"] if about.images else []), caption)


def judge_name(about: About) -> str:
    name = (about.images or {}).get("judge", "a backbone")
    return "an untrained backbone, which is no real judge" if name == UNTRAINED else name


def generator_table(quality: pd.DataFrame, about: About) -> Captioned:
    means = (
        quality.drop(columns="seed").groupby(["generator", "group"], sort=False).mean(skipna=False)
    )
    kinds = {"learned": "Learned", "flip_only": "No edit" if about.images else "Flip only"}
    kinds |= {"mean_shift": "Mean difference added", "sequential": "Sequential"}
    lines = []
    for column, values in means.items():
        kind, _, feature = str(column).partition(":")
        line = {"Measure": MEASURES[kind] + (f": {feature}" if feature else "")}
        for (generator, group), value in values.items():
            no_code = (generator, kind) == ("sequential", "leakage_auc")
            digits = 0 if kind in ("images", "positives") else 3
            line[f"{kinds[generator]}, into {group}"] = "" if no_code else number(value, digits)
        lines.append(line)
    caption = (
        f"Counterfactuals of test images, as seen by logistic probes on {judge_name(about)}. It "
        "had no part in training. The images are a sample by group and label, and shares are "
        "weighted to stand for all test images. The controls are no edit, and adding the "
        "difference of the groups' mean images. Realism: how well another probe tells the edits "
        "from the group's real images; 0.5 is ideal."
        if about.images
        else f"Counterfactuals of test rows; {about.averaged}. Realism: how well boosted "
        "trees tell them from the group's real rows. Leakage: how well they read the group from "
        "the code U, or from the row itself for the flip. For both, 0.5 is ideal. Learned is the "
        "paper's generator. The sequential one has no code, and serves the flip test."
    )
    return Captioned(pd.DataFrame(lines), f"{about.label}. {caption}")


def mixes_table(mixes: pd.DataFrame, about: About) -> Captioned:
    cell = ["seed", "group", "label"]
    weight = mixes.groupby(cell)["weight"].sum()
    swapped = 1 - mixes[mixes["group"] == mixes["version"]].groupby(cell)["weight"].sum() / weight

    def spread(values: pd.Series) -> pd.Series:
        if about.seeds == 1:
            return values.droplevel("seed").map("{:.2f}".format)
        return values.groupby(["group", "label"]).agg(
            lambda seeds: f"{seeds.median():.2f} ({seeds.min():.2f} to {seeds.max():.2f})"
        )

    frame = pd.DataFrame(
        {"Weight of a row": spread(weight), "Counterfactual share": spread(swapped)}
    )
    over = f"median (and range) of {about.repeats}" if about.seeds > 1 else about.repeats
    caption = f"{about.label}. The tuned mix; {over}."
    return Captioned(frame.rename_axis(["Group", "Label"]).reset_index(), caption)
