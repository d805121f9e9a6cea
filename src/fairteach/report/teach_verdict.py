"""Whether the taught model keeps its limits, and whether to switch to it, in sentences."""

import math

from fairteach.metrics.intervals import Tree
from fairteach.report.text import listed

VERDICTS = {"met": "Met", "not_met": "Not met", "cannot_tell": "Cannot tell"}
LIMITS = {"gap": "the tolerance", "ratio": "the least ratio", "budget": "the flag rate"}


def shown(estimate: Tree, scale: int = 1, form: str = ".3f") -> str:
    if estimate["value"] is None:
        return "undefined"
    ends = " to ".join(f"{scale * end:{form}}" for end in estimate["interval"] or [])
    return f"{scale * estimate['value']:{form}}" + (f" ({ends})" if ends else "")


def percent(share: float) -> str:
    return f"{100 * share:.1f} %"


def named(names: list[str]) -> str:
    return listed([f"`{name}`" for name in names])


def _at_most(bound: float) -> str:
    """Rounded up, so that it is still a bound."""
    return f"{math.ceil(bound * 1000 - 1e-9) / 1000:.3f}"


def verdict(report: Tree) -> str:
    """The limits that decide it, and the bound on the gap."""
    checks, found = report["after"]["checks"], report["verdict"]
    deciding = [
        f"{LIMITS[name]} of {check['limit']:g}"
        for name, check in checks.items()
        if check["verdict"] == found
    ]
    said = {
        "met": "Met: the model keeps {}.",
        "not_met": "Not met: the model misses {}.",
        "cannot_tell": "Cannot tell whether the model keeps {}.",
    }[found].format(listed(deciding))
    if (bound := checks["gap"]["at_most"]) is None:
        said += " The gap is undefined on the held-out rows."
    else:
        said += f" With 95 % confidence, the gap is at most {_at_most(bound)}."
    if report["after"]["nearly_constant"]:
        said += " The model is nearly constant, so a small gap says little."
    groups = report["by_group"].values()
    if left := sum(group["count"] for group in groups if not group["constrained"]):
        said += f" This leaves out {left:,} held-out rows in groups that are not constrained."
    return said


def advice(report: Tree) -> list[str]:
    """A sentence if the user's own model is as good a choice, and otherwise none."""
    if not report["keep_yours"]:
        return []
    gap, limit = report["before"]["gap"]["value"], report["max_gap"]
    change = shown(report["change"][report["measure"]], 100, "+.1f")
    if report["keep_yours"] == "meets_limits":
        why = f"As measured, your model already meets the tolerance of {limit:g}, with a gap of "
        why += f"{gap:.3f}. The taught one is no better"
    else:
        why = "The taught model is no nearer to any limit that yours misses, and is no better"
    measure = report["measure"].replace("_", " ")
    return [f"Advice: keep yours. {why}: its {measure} differs by {change} points."]


def limits(report: Tree) -> list[str]:
    """What is known of each limit besides the tolerance, and what would settle an open one."""
    checks = report["after"]["checks"]
    said = [_settling(report), _not_shown(checks["gap"])]
    if "ratio" in checks:
        said.append(_ratio(checks["ratio"]))
    if budget := checks.get("budget"):
        distance = {
            "met": "within a point of",
            "not_met": "surely more than a point from",
            "cannot_tell": "more than a point, perhaps by chance, from",
        }[budget["verdict"]]
        said.append(
            f"The model flags {shown(budget, 100, '.1f')} % of the held-out rows, which is "
            f"{distance} the {100 * budget['limit']:g} % asked for."
        )
    return list(filter(None, said))


def _settling(report: Tree) -> str:
    check, rows = report["after"]["checks"]["gap"], report["rows"]
    if check["supposing"] is None:
        return ""
    if (needed := check["rows_to_settle"]) is None:
        return "The gap is so near the tolerance that 1,000 times the rows would not settle it."
    if check["supposing"] == "no_gap":
        supposing = "to show the tolerance for a model that truly has no gap"
    else:
        outcome = "met" if report["after"]["gap"]["value"] < check["limit"] else "not met"
        supposing = f"to settle the tolerance as {outcome}, if the rates stay as measured"
    said = f"It would take about {needed:,} held-out rows {supposing}. There are "
    said += f"{rows['held_out']:,}."
    if not report["folds"]:
        said += f" --folds 5 would judge on all {rows['training'] + rows['held_out']:,}."
    return said


def _not_shown(check: Tree) -> str:
    if not check["not_shown"] or check["verdict"] == "met":
        return ""
    said = (
        f"The tolerance is not shown for {named(check['not_shown'])}: with so few held-out rows, a "
        f"rate is unsure by more than {check['limit']:g}."
    )
    if among := check["among_shown"]:
        outcome = {"met": "so it is met", "not_met": "and it is not met"}
        said += (
            f" Among the other groups the gap is at most {_at_most(among['interval'][1])}, "
            f"{outcome.get(among['verdict'], 'which leaves it open')} there."
        )
    return said


def _ratio(check: Tree) -> str:
    if check["value"] is None:
        return "The ratio is undefined: a group has no held-out row, or nobody is favoured."
    said = (
        f"The least favoured group gets the favourable prediction {shown(check, 1, '.2f')} times "
        f"as often as the most favoured, against the {check['limit']:g} asked for: "
        f"{VERDICTS[check['verdict']].lower()}."
    )
    if needed := check["rows_to_settle"]:
        said += f" About {needed:,} held-out rows would settle it, if the rates stay as measured."
    return said
