"""What `fairteach teach` found, in sentences and tables."""

import pandas as pd

from fairteach.evaluation.held_out import Tree
from fairteach.report.audits import Findings
from fairteach.report.tables import GAPS, Captioned

RATES = {
    "tpr": "True positive rate",
    "fpr": "False positive rate",
    "positive_rate": "Positive rate",
}


def shown(estimate: Tree, scale: int = 1, form: str = ".3f") -> str:
    if estimate["value"] is None:
        return "undefined"
    ends = " to ".join(f"{scale * end:{form}}" for end in estimate["interval"] or [])
    return f"{scale * estimate['value']:{form}}" + (f" ({ends})" if ends else "")


def verdict(report: Tree) -> str:
    gap, limit = report["after"]["gap"], f"{report['max_gap']:g}"
    if gap["value"] is None:
        return f"Cannot tell whether the gap is at most {limit}: it is undefined on held-out rows."
    said = {
        "met": f"Met: the gap is at most {limit}. All of its 95 % interval is within that.",
        "not_met": f"Not met: the gap is above {limit}, and so is all of its 95 % interval.",
        "cannot_tell": f"Cannot tell whether the gap is at most {limit}: its 95 % interval, "
        f"{gap['interval'][0]:.3f} to {gap['interval'][1]:.3f}, lies on both sides.",
    }[report["verdict"]]
    if report["verdict"] == "cannot_tell" and gap["noise_floor_95"] > report["max_gap"]:
        said += (
            " There are too few held-out rows to show it: a perfectly fair model would have a gap "
            f"of {gap['noise_floor']:.3f} on them, on average."
        )
    groups = report["by_group"].values()
    if left := sum(group["count"] for group in groups if not group["constrained"]):
        said += f" This leaves out {left:,} held-out rows in groups that are not constrained."
    return said


def headline(report: Tree) -> str:
    def change(measure: str, scale: int, form: str) -> str:
        values = [report[side][measure] | {"interval": None} for side in ("before", "after")]
        return " to ".join(shown(value, scale, form) for value in values)

    objective, gaps = report["objective"], change("gap", 1, ".3f")
    return (
        f"On {report['rows']['held_out']:,} held-out rows the gap went from {gaps}, "
        f"and the {objective.replace('_', ' ')} from {change(objective, 100, '.1f')} %."
    )


def comparison(report: Tree) -> Captioned:
    lines = []
    for side, name in {"before": "Before", "after": "After", "constant": "Constant"}.items():
        found, gap = report[side], report[side]["gap"]
        floor = "" if gap["value"] is None else "{noise_floor:.3f} ({noise_floor_95:.3f})"
        lines.append(
            {
                "Model": name,
                "Error %": shown(found["error"], 100, ".1f"),
                "Balanced error %": shown(found["balanced_error"], 100, ".1f"),
                "Gap": shown(gap | {"interval": None} if side == "constant" else gap),
                "Noise floor": floor.format(**gap),
            }
        )
    errors = (shown(change, 100, "+.1f") for change in report["change"].values())
    lines.insert(2, dict(zip(lines[0], ["Change", *errors, "", ""], strict=True)))
    caption = (
        f"Held-out rows, with 95 % intervals. The gap is {GAPS[report['criterion']]}. Balanced "
        "error is the mean of the errors on the two labels. The noise floor is the mean (and 95th "
        "percentile) of the gap that a perfectly fair model shows by chance. The constant model "
        "always predicts the commoner label: it has no gap, and no use."
    )
    return Captioned(pd.DataFrame(lines), caption)


def rates(report: Tree) -> Captioned:
    lines = [
        {
            "Group": name if group["constrained"] else f"{name} (not constrained)",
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


def who_gained(report: Tree) -> list[str]:
    """One sentence a group. To gain is to be classified rightly more often."""
    sentences = []
    for name, group in report["by_group"].items():
        if not group["count"]:
            continue
        found, alarms = (
            group[rate]["newly_flagged"] - group[rate]["no_longer_flagged"]
            for rate in ("tpr", "fpr")
        )
        nets = {"tpr": found, "fpr": -alarms}
        signs = {net > 0 for rate, net in nets.items() if group[rate]["beyond_chance"]}
        outcome = {(): "shows no clear change", (True,): "gained", (False,): "lost"}.get(
            tuple(signs), "gained in one way and lost in another"
        )
        negatives = group["count"] - group["positives"]
        parts = [
            f"{_more(found)} of its {group['positives']:,} positive rows found",
            f"{_more(alarms)} of its {negatives:,} negative rows wrongly flagged",
        ]
        parts = [
            f"{part} (within chance)" if net and not group[rate]["beyond_chance"] else part
            for part, net, rate in zip(parts, (found, alarms), ("tpr", "fpr"), strict=True)
        ]
        sentences.append(f"`{name}` {outcome}: {', and '.join(parts)}.")
    return sentences


def _more(net: int) -> str:
    return f"{abs(net):,} {'more' if net > 0 else 'fewer'}" if net else "as many"


def columns(report: Tree) -> Captioned:
    frame = pd.DataFrame(list(report["columns"].items()), columns=["Column", "Read as"])
    return Captioned(frame, " ".join(report["file"]["notes"]))


def findings(report: Tree) -> Findings:
    """What the terminal shows."""
    sections = {"Columns": columns(report), "Held-out rows": comparison(report)}
    notes = [*report["file"]["notes"], *(f"Warning: {line}" for line in report["warnings"])]
    return Findings([*who_gained(report), headline(report), verdict(report)], sections, notes)
