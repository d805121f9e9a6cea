"""The tables in the report of `fairteach teach`."""

import pandas as pd

from fairteach.metrics.intervals import Tree
from fairteach.report.render import Captioned
from fairteach.report.teach_verdict import shown
from fairteach.report.text import GAPS, RATES

SHOWN_COLUMNS = 7  # of the examples
RELIED_ON = 10


def titles(report: Tree) -> dict[str, str]:
    own = report["baseline"] or report["score"]
    return {"before": "Before (yours)" if own else "Before", "after": "After"}


def error_title(report: Tree) -> str:
    return f"{report['measure'].replace('_', ' ').capitalize()} %"


def _marks(report: Tree, side: str) -> str:
    marks, gap = [], report[side]["gap"]["value"]
    if side != "constant" and report[side]["nearly_constant"]:
        marks.append("nearly constant")
    if side == "after" and gap is not None and gap > report["max_gap"]:
        sure = report["after"]["checks"]["gap"]["verdict"] == "not_met"
        marks.append("missed the tolerance" if sure else "missed the tolerance, perhaps by chance")
    return "; ".join(marks)


def comparison(report: Tree) -> Captioned:
    errors = {name: f"{name.replace('_', ' ').capitalize()} %" for name in report["change"]}
    lines = []
    for side, title in (titles(report) | {"constant": "Constant"}).items():
        found, gap = report[side], report[side]["gap"]
        floor = "" if gap["value"] is None else "{noise_floor:.3f} ({noise_floor_95:.3f})"
        exact = {"interval": None} if side == "constant" else {}
        lines.append(
            {
                "Model": title,
                **{errors[name]: shown(found[name] | exact, 100, ".1f") for name in errors},
                "Flagged %": f"{100 * found['flagged']['value']:.1f}",
                "Gap": shown(gap | exact),
                "Noise floor": floor.format(**gap),
                "Note": _marks(report, side),
            }
        )
    changes = {errors[name]: shown(report["change"][name], 100, "+.1f") for name in errors}
    lines.insert(2, {"Model": "Change", **changes})
    frame = pd.DataFrame(lines).fillna("")
    meaning = GAPS[report["criterion"]]
    if report["criterion"] == "equal_opportunity" and not report["favourable"]:
        meaning = "the difference between groups in false positive rate, as label 0 is favourable"
    caption = (
        f"Held-out rows, with 95 % intervals. The gap is {meaning}. Balanced error is the mean of "
        "the errors on the two labels. The noise floor is the mean (and 95th percentile) of the "
        "gap that a perfectly fair model shows by chance. The constant model always predicts "
        f"{report['constant']['predicts']}, the better guess on the training rows."
    )
    if report["cost_ratio"]:
        caption += (
            f" In the weighted error, a row with label 1 counts {report['cost_ratio']:g} times."
        )
    if not all(group["constrained"] or not group["count"] for group in report["by_group"].values()):
        caption += " Errors count every row, and gaps only the constrained groups."
    return Captioned(frame if frame["Note"].any() else frame.drop(columns="Note"), caption)


def _group_title(report: Tree, name: str) -> str:
    if not report["by_group"][name]["constrained"]:
        return f"{name} (not constrained)"
    return f"{name} (not shown)" if name in report["after"]["checks"]["gap"]["not_shown"] else name


def rates(report: Tree) -> Captioned:
    lines = [
        {
            "Group": _group_title(report, name),
            "Rows": f"{group['count']:,}",
            "Label 1": f"{group['positives']:,}",
            "Model": side.capitalize(),
            **{f"{title} %": shown(group[rate][side], 100, ".1f") for rate, title in RATES.items()},
        }
        for name, group in report["by_group"].items()
        for side in ("before", "after")
    ]
    caption = (
        "Held-out rows, with 95 % intervals. The true positive rate is the share of rows with "
        "label 1 that are flagged, the false positive rate the share of those with label 0, and "
        "the positive rate the share of all."
    )
    return Captioned(pd.DataFrame(lines), caption)


def ratios(report: Tree) -> Captioned:
    among = {"positive_rate": "All rows", "tpr": "Rows with label 1", "fpr": "Rows with label 0"}
    lines = []
    for name, found in report["ratios"].items():
        for side in ("before", "after"):
            cells = {title: shown(found[rate][side], 1, ".2f") for rate, title in among.items()}
            overall, note = found["positive_rate"][side], ""
            if overall["value"] is not None and overall["value"] < 0.8:
                sure = overall["interval"] and overall["interval"][1] < 0.8
                note = "under four fifths" if sure else "under four fifths, perhaps by chance"
            lines.append({"Group": name, "Model": side.capitalize(), **cells, "Note": note})
    caption = (
        f"How often a group gets the favourable prediction ({report['favourable']}), over how "
        f"often {report['reference']} does, with 95 % intervals. --reference chooses that group. "
        "The four-fifths rule is on all rows, and against the most favoured group."
    )
    frame = pd.DataFrame(lines, columns=["Group", "Model", *among.values(), "Note"])
    return Captioned(frame if frame["Note"].any() else frame.drop(columns="Note"), caption)


def calibration(report: Tree) -> Captioned:
    lines = [
        {
            "Group": name,
            "AUC of the score": shown(group["auc"]),
            "Mean probability %": f"{100 * group['stated']:.1f}",
            "Label 1 %": shown(group["observed"], 100, ".1f"),
            "Calibration error": f"{100 * group['calibration_error']:.1f}",
            "Label 1 among the flagged %": shown(group["precision"], 100, ".1f"),
        }
        for name, group in report["calibration"].items()
    ]
    caption = (
        "The taught model on held-out rows, with 95 % intervals. The calibration error is the mean "
        "distance of a group's points from the diagonal, in points. Chance alone adds a few."
    )
    return Captioned(pd.DataFrame(lines), caption)


def cut_offs(report: Tree) -> Captioned:
    lines = [
        {
            "Score above": "0.5 (ours)" if line["ours"] else f"{line['cut_off']:.3g}",
            "Flagged %": f"{100 * line['flag_rate']:.1f}",
            error_title(report): shown({"value": line["error"], "interval": None}, 100, ".1f"),
            "Gap": shown(line["gap"]),
            "Note": "surely above the tolerance" if line["not_met"] else "",
        }
        for line in report["cut_offs"]
    ]
    frame, caption = pd.DataFrame(lines), "The same score at other cut-offs, on held-out rows."
    return Captioned(frame if frame["Note"].any() else frame.drop(columns="Note"), caption)


def reliance(report: Tree) -> Captioned:
    changed = list(report["reliance"]["changed"].items())
    lines = [(name, f"{100 * share:.1f}") for name, share in changed[:RELIED_ON]]
    caption = (
        f"The share of the stored model's predictions on {report['reliance']['rows']:,} rows that "
        "change when one column is shuffled. A column may stand in for the group without that "
        "showing here."
    )
    if rest := len(changed[RELIED_ON:]):
        caption += f" report.json has the other {rest} columns."
    return Captioned(pd.DataFrame(lines, columns=["Column", "Predictions changed %"]), caption)


def columns(report: Tree) -> Captioned:
    frame = pd.DataFrame(list(report["columns"].items()), columns=["Column", "Read as"])
    return Captioned(frame, " ".join(report["file"]["notes"]))


def mix(weights: pd.DataFrame) -> Captioned:
    """`weights` has a `weight` and a `swapped` share for each group and label."""
    frame = pd.DataFrame(
        {
            "Weight of a row": weights["weight"].map("{:.2f}".format),
            "Of that, on counterfactuals": weights["swapped"].map("{:.0%}".format),
        }
    )
    caption = "The mix."
    return Captioned(frame.rename_axis(["Group", "Label"]).reset_index(), caption)


def examples(versions: pd.DataFrame) -> Captioned:
    """Of a wide table, the columns that change most often between a row and its counterfactuals."""
    changes = versions.groupby(level=0).nunique().sum().sort_values(ascending=False, kind="stable")
    kept = versions.loc[:, versions.columns.isin(changes.index[:SHOWN_COLUMNS])]
    caption = (
        "Real rows of the file: the first training rows of each constrained group, as the model "
        "sees them, each with its counterfactuals."
    )
    if kept.shape != versions.shape:
        caption += f" Of {versions.shape[1]} columns, the {SHOWN_COLUMNS} that change most here."
    return Captioned(kept.reset_index(allow_duplicates=True), caption)


def changed_rows(rows: pd.DataFrame, report: Tree) -> Captioned:
    """Of a wide table, the columns that the model relies on most."""
    relied = [name for name in report["reliance"]["changed"] if name in rows][:SHOWN_COLUMNS]
    caption = (
        "Real rows of the file: in each group, the first held-out rows whose prediction teaching "
        "changed, or else the first ones, with the columns that the model relies on most."
    )
    return Captioned(rows[relied].reset_index(allow_duplicates=True), caption)
