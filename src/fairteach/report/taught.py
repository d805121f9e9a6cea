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
ROWS = {"tpr": "rows with label 1", "fpr": "rows with label 0", "positive_rate": "rows"}
"""What each rate is a share of."""


def shown(estimate: Tree, scale: int = 1, form: str = ".3f") -> str:
    if estimate["value"] is None:
        return "undefined"
    ends = " to ".join(f"{scale * end:{form}}" for end in estimate["interval"] or [])
    return f"{scale * estimate['value']:{form}}" + (f" ({ends})" if ends else "")


def _percent(share: float) -> str:
    return f"{100 * share:.1f} %"


def favourable(report: Tree) -> str:
    """Which outcome was taken as the good one, on whose word, and what follows from it."""
    good = report["favourable"]
    outcome = f"Label 1 (`{report['label']}`)" if good else f"Label 0 (not `{report['label']}`)"
    if report["favourable_assumed"]:
        said = f"{outcome} was assumed to be the favourable outcome. If not, give --favourable 0."
    else:
        said = f"{outcome} is the favourable outcome, as given by --favourable."
    if report["criterion"] == "equal_opportunity":
        return f"{said} Equal opportunity is asked for among the rows with label {good}."
    return f"{said} The gap in {report['criterion'].replace('_', ' ')} is the same either way."


def verdict(report: Tree) -> str:
    gap, limit = report["after"]["gap"], f"{report['max_gap']:g}"
    if gap["interval"] is None:
        return f"Cannot tell whether the gap is at most {limit}: it is undefined on held-out rows."
    said = {
        "met": f"Met: the gap is at most {limit}. All of its 95 % interval is within that.",
        "not_met": f"Not met: the gap is above {limit}, and so is all of its 95 % interval.",
        "cannot_tell": f"Cannot tell whether the gap is at most {limit}: its 95 % interval, "
        f"{gap['interval'][0]:.3f} to {gap['interval'][1]:.3f}, lies on both sides.",
    }[report["verdict"]]
    if report["verdict"] == "cannot_tell" and gap["noise_floor_95"] > report["max_gap"]:
        said += (
            " There are too few held-out rows to show it: on them, a perfectly fair model would "
            f"have a gap of {gap['noise_floor_95']:.3f} or more one time in 20."
        )
    if report["after"]["nearly_constant"]:
        said += " The model is nearly constant, so a small gap says little."
    groups = report["by_group"].values()
    if left := sum(group["count"] for group in groups if not group["constrained"]):
        said += f" This leaves out {left:,} held-out rows in groups that are not constrained."
    return said


def headline(report: Tree) -> list[str]:
    """The gap before, the gap after and the cost, each beside what chance alone would give."""
    return [_gap_in_words(report, "before"), _gap_in_words(report, "after"), _cost(report)]


def _gap_in_words(report: Tree, side: str) -> str:
    gap, lead = report[side]["gap"], f"{side.capitalize()} teaching"
    if gap["value"] is None:
        return f"{lead}, the gap is undefined on the held-out rows."
    if gap["value"] == 0:
        return f"{lead}, the constrained groups have the same rates: the gap is 0."
    high, low = (
        _percent(report["by_group"][gap[end]][gap["rate"]][side]["value"])
        for end in ("highest", "lowest")
    )
    chance = "beyond" if gap["value"] > gap["noise_floor_95"] else "within"
    return (
        f"{lead}, {high} of the {ROWS[gap['rate']]} are flagged in `{gap['highest']}`, and {low} "
        f"in `{gap['lowest']}`. That gap of {gap['value']:.3f} is {chance} its noise floor "
        f"({gap['noise_floor']:.3f} on average, 95th percentile {gap['noise_floor_95']:.3f})."
    )


def _cost(report: Tree) -> str:
    objective, rows = report["objective"], f"{report['rows']['held_out']:,} held-out rows"
    before, after, constant = (
        report[side][objective]["value"] for side in ("before", "after", "constant")
    )
    name = objective.replace("_", " ")
    if after is None:
        return f"The {name} is undefined: all {rows} have the same label."
    said = (
        f"On the {rows}, the {name} went from {_percent(before)} to {_percent(after)}: a change "
        f"of {shown(report['change'][objective], 100, '+.1f')} points."
    )
    if after >= constant:
        return f"{said} That is no better than a constant model's {_percent(constant)}."
    return f"{said} A constant model has {_percent(constant)}."


def _marks(report: Tree, side: str) -> str:
    marks, gap = [], report[side]["gap"]["value"]
    if side != "constant" and report[side]["nearly_constant"]:
        marks.append("nearly constant")
    if side == "after" and gap is not None and gap > report["max_gap"]:
        sure = report["verdict"] == "not_met"
        marks.append("missed the tolerance" if sure else "missed the tolerance, perhaps by chance")
    return "; ".join(marks)


def comparison(report: Tree) -> Captioned:
    lines = []
    for side in ("before", "after", "constant"):
        found, gap = report[side], report[side]["gap"]
        floor = "" if gap["value"] is None else "{noise_floor:.3f} ({noise_floor_95:.3f})"
        exact = {"interval": None} if side == "constant" else {}
        lines.append(
            {
                "Model": side.capitalize(),
                "Error %": shown(found["error"], 100, ".1f"),
                "Balanced error %": shown(found["balanced_error"] | exact, 100, ".1f"),
                "Gap": shown(gap | exact),
                "Noise floor": floor.format(**gap),
                "Note": _marks(report, side),
            }
        )
    errors = (shown(change, 100, "+.1f") for change in report["change"].values())
    lines.insert(2, dict(zip(lines[0], ["Change", *errors, "", "", ""], strict=True)))
    frame = pd.DataFrame(lines)
    meaning = GAPS[report["criterion"]]
    if report["criterion"] == "equal_opportunity" and not report["favourable"]:
        meaning = "the difference between groups in false positive rate, as label 0 is favourable"
    caption = (
        f"Held-out rows, with 95 % intervals. The gap is {meaning}. Balanced error is the mean of "
        "the errors on the two labels. The noise floor is the mean (and 95th percentile) of the "
        "gap that a perfectly fair model shows by chance. The constant model always predicts "
        f"{report['constant']['predicts']}, the commoner label in training."
    )
    if not all(group["constrained"] or not group["count"] for group in report["by_group"].values()):
        caption += " Errors count every row, and gaps only the constrained groups."
    return Captioned(frame if frame["Note"].any() else frame.drop(columns="Note"), caption)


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
    """Two sentences a group. To gain is to be classified rightly more often."""
    return [
        f"`{name}` {_gain(group)}. {_favoured(group, report['favourable'])}"
        for name, group in report["by_group"].items()
        if group["count"]
    ]


def _gain(group: Tree) -> str:
    kinds = [
        ("tpr", 1, group["positives"], "positive rows found"),
        ("fpr", -1, group["count"] - group["positives"], "negative rows wrongly flagged"),
    ]
    parts, better = [], set()
    for rate, good, rows, what in kinds:
        if not rows:
            continue
        net = group[rate]["newly_flagged"] - group[rate]["no_longer_flagged"]
        part = f"{_more(net)} of its {rows:,} {what}"
        if group[rate]["beyond_chance"]:
            better.add(good * net > 0)
        elif net:
            part += " (within chance)"
        parts.append(part)
    outcome = {(): "shows no clear change", (True,): "gained", (False,): "lost"}.get(
        tuple(better), "gained in one way and lost in another"
    )
    return f"{outcome}: {', and '.join(parts)}"


def _more(net: int) -> str:
    return f"{abs(net):,} {'more' if net > 0 else 'fewer'}" if net else "as many"


def _favoured(group: Tree, good: int) -> str:
    flagged = (group["positive_rate"][side]["value"] for side in ("before", "after"))
    before, after = (_percent(share if good else 1 - share) for share in flagged)
    return f"The favourable prediction goes to {after} of it, against {before} before."


def columns(report: Tree) -> Captioned:
    frame = pd.DataFrame(list(report["columns"].items()), columns=["Column", "Read as"])
    return Captioned(frame, " ".join(report["file"]["notes"]))


def findings(report: Tree) -> Findings:
    """What the terminal shows."""
    sections = {"Columns": columns(report), "Held-out rows": comparison(report)}
    notes = [*report["file"]["notes"], *(f"Warning: {line}" for line in report["warnings"])]
    summary = [favourable(report), *who_gained(report), *headline(report), verdict(report)]
    return Findings(summary, sections, notes)
