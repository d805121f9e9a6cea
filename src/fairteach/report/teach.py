"""The HTML report of `fairteach teach`.

What `fairteach teach` found, in sentences.
"""

import sys
from importlib.metadata import version

from fairteach.metrics.intervals import Tree
from fairteach.report import teach_figures as taught_figures
from fairteach.report import teach_tables as tables
from fairteach.report import teach_tables as taught_tables
from fairteach.report import teach_verdict as taught_verdict
from fairteach.report.audit import Findings
from fairteach.report.render import Captioned, render
from fairteach.report.teach_verdict import advice, limits, named, percent, shown, verdict

ROWS = {"tpr": "rows with label 1", "fpr": "rows with label 0", "positive_rate": "rows"}
"""What each rate is a share of."""


def goal(report: Tree) -> str:
    measure, criterion = (report[name].replace("_", " ") for name in ("measure", "criterion"))
    said = f"It was taught to have the least {measure} with a gap in {criterion} of at most "
    said += f"{report['max_gap']:g}, the tolerance."
    if report["cost_ratio"]:
        said += f" A miss costs as much as {report['cost_ratio']:g} false alarms."
    if report["flag_rate"]:
        said += f" It is to flag {100 * report['flag_rate']:g} % of the rows."
    if report["min_ratio"]:
        said += (
            f" Each group is to get the favourable prediction at least {report['min_ratio']:g} "
            "times as often as any other."
        )
    return said


def folds(report: Tree) -> str:
    return (
        f"The stored model learnt from all {report['rows']['training']:,} rows, so none is left to "
        f"test it. The verdict is on the procedure: {report['folds']} models were taught in the "
        "same way, and each was judged on the fold of rows that was held out from it."
    )


def before(report: Tree) -> str:
    if report["baseline"]:
        said = f"Before is the deployed model, as given by `{report['baseline']}`."
    elif report["own_cut_off"]:
        said = f"Before is your score `{report['score']}`, flagged above 0.5."
    elif report["score"]:
        said = (
            f"Before is your score `{report['score']}` with one cut-off for everybody, set on the "
            "training rows for the same aim."
        )
    else:
        return "Before is the same kind of model with the same aim, and no limit on the groups."
    if not report["baseline"]:
        said += " If you decide otherwise, give your decisions as --baseline."
    return f"{said} If your model learnt from rows of this file, they flatter it."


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
        percent(report["by_group"][gap[end]][gap["rate"]][side]["value"])
        for end in ("highest", "lowest")
    )
    chance = "beyond" if gap["value"] > gap["noise_floor_95"] else "within"
    said = (
        f"{lead}, {high} of the {ROWS[gap['rate']]} are flagged in `{gap['highest']}`, and {low} "
        f"in `{gap['lowest']}`. That gap of {gap['value']:.3f} is {chance} its noise floor "
        f"({gap['noise_floor']:.3f} on average, 95th percentile {gap['noise_floor_95']:.3f})."
    )
    if chance == "within" and gap["interval"] and gap["interval"][0] > 0:
        said += (
            " But that floor comes from the rates with the fewest rows: among the others, "
            f"a gap of at least {gap['interval'][0]:.3f} is beyond chance."
        )
    return said


def _cost(report: Tree) -> str:
    measure, rows = report["measure"], f"{report['rows']['held_out']:,} held-out rows"
    before, after, constant = (
        report[side][measure]["value"] for side in ("before", "after", "constant")
    )
    name = measure.replace("_", " ")
    if after is None:
        return f"The {name} is undefined: all {rows} have the same label."
    said = (
        f"On the {rows}, the {name} went from {percent(before)} to {percent(after)}: a change "
        f"of {shown(report['change'][measure], 100, '+.1f')} points."
    )
    if after >= constant:
        return f"{said} That is no better than a constant model's {percent(constant)}."
    return f"{said} A constant model has {percent(constant)}."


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
    outcome = {
        (): "shows no clear change",
        (True,): "gained in accuracy",
        (False,): "lost in accuracy",
    }.get(tuple(better), "gained in one way and lost in another")
    return f"{outcome}: {', and '.join(parts)}"


def _more(net: int) -> str:
    return f"{abs(net):,} {'more' if net > 0 else 'fewer'}" if net else "as many"


def _favoured(group: Tree, good: int) -> str:
    flagged = (group["positive_rate"][side]["value"] for side in ("before", "after"))
    before, after = (percent(share if good else 1 - share) for share in flagged)
    return f"The favourable prediction goes to {after} of it, against {before} before."


def levelling(report: Tree) -> list[str]:
    """Whether fairness came from helping one group or from harming another."""
    if (moves := report["levelling"]) is None:
        return []
    behind, ahead = moves["behind"], moves["ahead"]
    ways = [f"helping `{behind['group']}`"] if moves["helped"] else []
    ways += [f"harming `{ahead['group']}`"] if moves["harmed"] else []
    if abs(ahead["after"] - behind["after"]) >= ahead["before"] - behind["before"]:
        how = "no closer"
    elif not ways:
        how = "closer, by changes that are within chance"
    elif moves["helped"]:
        how = f"closer by {' and by '.join(ways)}"
    else:
        how = f"closer by {ways[0]}, with no clear help to `{behind['group']}`"
    first, second = (
        f"from {percent(move['before'])} to {percent(move['after'])} in `{move['group']}`"
        for move in (behind, ahead)
    )
    return [
        f"The two groups that were furthest apart came {how}. Among the {ROWS[moves['rate']]}, "
        f"the share with the favourable prediction went {first}, and {second}."
    ]


def ranking(report: Tree) -> str:
    said = f"The AUC of the taught score is {shown(report['after']['auc'])}"
    earlier = report["before"]["auc"]
    return f"{said}, against {shown(earlier)} before." if earlier else f"{said}."


def cautions(report: Tree) -> list[str]:
    """The warnings of the fit, and those that the held-out scores call for."""
    said, gap = list(report["warnings"]), report["after"]["checks"]["gap"]
    broken = [line for line in report["cut_offs"] if line["not_met"] and not line["ours"]]
    if broken and gap["verdict"] != "not_met":
        worst = max(broken, key=lambda line: line["gap"]["interval"][0])
        said.append(
            "The score was made fair only at its own cut-off of 0.5. At one that flags "
            f"{worst['flag_rate']:.0%} of the rows, the gap is {shown(worst['gap'])}. Do not rank "
            "by it or move the cut-off: teach again with --flag-rate."
        )
    if off := [name for name, group in report["calibration"].items() if group["off"]]:
        said.append(
            f"`probability` is off for {named(off)}: its mean is further from the share with "
            "label 1 than chance allows."
        )
    return said


def flips(report: Tree) -> str:
    found = report["flips"]
    if "why_not" in found:
        return f"There is no flip test, as {found['why_not']}. See `fairteach counterfactuals`."
    after, before = found["after"], found["before"]
    low, high = (f"{100 * end:.1f}" for end in after["interval"])
    earlier = f", against {100 * before['value']:.1f} % before teaching" if before else ""
    return (
        f"In a flip test, {100 * after['value']:.1f} % ({low} to {high}) of decisions would change "
        f"had the person been in another group{earlier}. Changing only the group changes "
        f"{100 * after['column_only']:.1f} %, and the groups' different shares of flags imply "
        f"{100 * after['floor']:.1f} %."
    )


def conclusions(report: Tree) -> list[str]:
    return [*headline(report), *levelling(report), ranking(report)]


def findings(report: Tree) -> Findings:
    """What the terminal shows. The verdict is last, where the eye lands."""
    sections = {"Columns": tables.columns(report), "Held-out rows": tables.comparison(report)}
    notes = [*report["file"]["notes"], *(f"Warning: {line}" for line in cautions(report))]
    summary = [favourable(report), *who_gained(report), *conclusions(report), flips(report)]
    summary += limits(report)
    if report["folds"]:
        summary.append(folds(report))
    return Findings([*summary, verdict(report), *advice(report)], sections, notes)


def html(report: Tree, mix: Captioned | None, examples: Captioned | None) -> str:
    """Only the teacher `mix` has a `mix`. `examples` holds real rows, so the user must ask."""
    return render(
        "taught.html",
        title=f"A model taught on {report['file']['name']}",
        report=report,
        taught=sys.modules[__name__],
        verdict=taught_verdict,
        tables=taught_tables,
        figures=taught_figures,
        mix=mix,
        examples=examples,
        version=version("fairteach"),
    )
