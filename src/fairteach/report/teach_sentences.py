"""What teaching did, in sentences: the detail behind the answer of `fairteach teach`."""

from collections.abc import Mapping, Sequence

from fairteach.data.columns import MIN_ROWS
from fairteach.fit.assessment import Assessment, TeachingSetup
from fairteach.fit.diagnostics import CutOff, GroupCalibration
from fairteach.fit.evidence import BeforeAndAfter, GroupChange, GroupMove, Levelling
from fairteach.fit.performance import Performance
from fairteach.fit.terms import Terms
from fairteach.fit.verdict import GapCheck, as_bound
from fairteach.metrics.criteria import LABELS_BEHIND, outcome_of, rate_of
from fairteach.report.text import listed, percent


def rows_behind(rate: str, terms: Terms) -> str:
    """Say what a rate is a share of, such as "rows with `y=yes`"."""
    labels = LABELS_BEHIND[rate_of(rate)]
    if len(labels) > 1:
        return "rows"
    if outcome_of(rate):
        return f"rows {'with' if labels == [1] else 'without'} `{outcome_of(rate)}`"
    return f"rows with `{terms.label_words[labels[0]]}`"


def predicted(rate: str, terms: Terms) -> str:
    """Name the prediction whose share a figure shows: the favourable one, or the figure's own."""
    return f"`{outcome_of(rate) or terms.label_words[terms.favourable]}`"


def what_it_predicts(setup: TeachingSetup, terms: Terms) -> str:
    """Say what the model is, and what it predicts."""
    what = {
        "binary": f"`{terms.label_words[1]}`, which is to flag a row",
        "multiclass": f"`{setup.label}`, which has {len(terms.kind.classes)} classes",
        "regression": f"`{setup.label}`, which is a number",
    }
    return f"The model ({setup.student}) predicts {what[terms.kind.task]}."


def error_name(terms: Terms) -> str:
    """Name the error that was kept low."""
    return terms.measure.replace("_", " ")


def named(names: Sequence[str]) -> str:
    """List names, each as code."""
    return listed([f"`{name}`" for name in names])


def goal(terms: Terms) -> str:
    """Say what the model was taught to do."""
    asked = terms.goal
    aim = f"It was taught to have the least {error_name(terms)}"
    if asked.limits_gap:
        aim += f" with a gap in {terms.criterion.words} of at most {asked.max_gap:g}, the tolerance"
    sentences = [f"{aim}."]
    if asked.max_flips:
        sentences.append(
            f"At most {100 * asked.max_flips:g} % of its decisions are to change in another group."
        )
    if asked.cost_ratio:
        sentences.append(f"A miss costs as much as {asked.cost_ratio:g} false alarms.")
    if asked.flag_rate:
        sentences.append(f"It is to flag {100 * asked.flag_rate:g} % of the rows.")
    if asked.min_ratio:
        sentences.append(
            f"Each group is to get the favourable prediction at least {asked.min_ratio:g} times as "
            "often as any other."
        )
    return " ".join(sentences)


def objective(assessment: Assessment) -> list[str]:
    """Say which objective was taken and why, unless the user's options settled it."""
    if not assessment.setup.objective_chosen:
        return []
    if assessment.comparison.terms.goal.objective == "error":
        return [
            "The objective is plain error, which finds at least a quarter of the training rows of "
            "the rarer label."
        ]
    return [
        "The objective is balanced error, as plain error would find under a quarter of the "
        "training rows of the rarer label."
    ]


def split(setup: TeachingSetup, n_held_out: int) -> str:
    """Say which rows taught the model, and which judged it."""
    if setup.held_out == "folds":
        return (
            f"The stored model learnt from all {setup.n_training:,} rows. {setup.folds} stand-ins "
            "were taught in the same way, and each was judged on the fold of rows that was held "
            "out from it. The bound is never under the stored model's own on its training rows."
        )
    which = {
        "quarter": "which were held out at random",
        "time": f"the latest by `{setup.time}`, which were held out",
        "test": f"those of {setup.test}, which were held out",
    }
    return (
        f"The model learnt from {setup.n_training:,} rows. All results are from {n_held_out:,} "
        f"others, {which[setup.held_out]} and took no part in training."
    )


def model_before(setup: TeachingSetup, terms: Terms) -> str:
    """Say what the taught model is compared with."""
    flattery = "If your model learnt from rows of this file, they flatter it."
    if setup.baseline:
        return f"Before is the deployed model, as given by `{setup.baseline}`. {flattery}"
    if not setup.score:
        return "Before is the same student, taught in the same way with no limit on the groups."
    if setup.own_cut_off and terms.kind.task == "regression":
        return f"Before is your score `{setup.score}`, as it is. {flattery}"
    if setup.own_cut_off:
        rule = f"Before is your score `{setup.score}`, flagged above 0.5."
    else:
        rule = (
            f"Before is your score `{setup.score}` with one cut-off for everybody, set on the "
            "training rows for the same aim."
        )
    return f"{rule} If you decide otherwise, give your decisions as --baseline. {flattery}"


def favourable(setup: TeachingSetup, terms: Terms) -> str:
    """Say which outcome was taken as the good one, on whose word, and what follows from it."""
    label = f"`{terms.label_words[terms.favourable]}`"
    if setup.favourable_assumed:
        choice = f"{label} was assumed to be the favourable outcome. If not, give --favourable 0."
    else:
        choice = f"{label} is the favourable outcome, as given by --favourable."
    criterion = terms.criterion
    if not criterion.depends_on_favourable:
        return f"{choice} The gap in {criterion.words} is the same either way."
    rows = listed([f"the {rows_behind(rate, terms)}" for rate in terms.compared])
    return f"{choice} {criterion.words.capitalize()} is asked for among {rows}."


def ranking(comparison: BeforeAndAfter) -> list[str]:
    """Say how well the scores rank the rows, if the label has two classes."""
    if comparison.after.auc is None:
        return []
    sentence = f"The AUC of the taught score is {comparison.after.auc}"
    if comparison.before.auc is not None:
        sentence += f", against {comparison.before.auc} before"
    return [f"{sentence}."]


def gaps_and_cost(comparison: BeforeAndAfter) -> list[str]:
    """Give the gap before, the gap after and the cost, each beside what chance would give."""
    before = _gap("Before", comparison.before, comparison.terms)
    after = _gap("After", comparison.after, comparison.terms)
    return [before, after, _cost(comparison)]


def _gap(when: str, model: Performance, terms: Terms) -> str:
    if model.widest is None:
        return f"{when} teaching, the gap is undefined on the held-out rows."
    if model.gap.value == 0:
        return f"{when} teaching, the constrained groups have the same rates: the gap is 0."
    rate, highest, lowest = model.widest
    decided = "flagged" if terms.is_binary else f"predicted {predicted(rate, terms)}"
    chance = "beyond" if model.gap.value > model.noise_floor_95 else "within"
    finding = (
        f"{when} teaching, {percent(model.rates[highest][rate].value)} of the "
        f"{rows_behind(rate, terms)} are {decided} in `{highest}`, and "
        f"{percent(model.rates[lowest][rate].value)} in "
        f"`{lowest}`. That gap of {model.gap.value:.3f} is {chance} its noise floor "
        f"({model.noise_floor:.3f} on average, 95th percentile {model.noise_floor_95:.3f})."
    )
    if chance == "within" and model.gap.low > 0:
        finding += (
            " But that floor comes from the rates with the fewest rows: among the others, a gap of "
            f"at least {model.gap.low:.3f} is beyond chance."
        )
    return finding


def _cost(comparison: BeforeAndAfter) -> str:
    measure = comparison.terms.measure
    name = error_name(comparison.terms)
    rows = f"{comparison.n_rows:,} held-out rows"
    before = comparison.before.errors[measure]
    after = comparison.after.errors[measure]
    constant = comparison.constant.errors[measure]
    if not after.defined:
        return f"The {name} is undefined: all {rows} have the same label."
    cost = (
        f"On the {rows}, the {name} went from {percent(before.value)} to {percent(after.value)}: "
        f"a change of {comparison.change[measure].scaled(100):+z.1f} points."
    )
    if after.value >= constant.value:
        return f"{cost} That is no better than a constant model's {percent(constant.value)}."
    return f"{cost} A constant model has {percent(constant.value)}."


def levelling(moves: Levelling, terms: Terms) -> str:
    """Say whether fairness came from helping one group, or from harming another."""
    behind = moves.behind
    ahead = moves.ahead
    if abs(ahead.after - behind.after) >= ahead.before - behind.before:
        how = "no closer"
    elif moves.helped and moves.harmed:
        how = f"closer by helping `{behind.group}` and by harming `{ahead.group}`"
    elif moves.helped:
        how = f"closer by helping `{behind.group}`"
    elif moves.harmed:
        how = f"closer by harming `{ahead.group}`, with no clear help to `{behind.group}`"
    else:
        how = "closer, by changes that are within chance"
    return (
        f"The two groups that were furthest apart came {how}. Among the "
        f"{rows_behind(moves.rate, terms)}, the share that is predicted "
        f"`{terms.label_words[terms.favourable]}` went {_move(behind)}, and {_move(ahead)}."
    )


def _move(move: GroupMove) -> str:
    return f"from {percent(move.before)} to {percent(move.after)} in `{move.group}`"


def who_gained(comparison: BeforeAndAfter) -> list[str]:
    """Give two sentences for each group. To gain is to be classified rightly more often."""
    terms = comparison.terms
    lines = []
    for name, group in comparison.by_group.items():
        if not group.count:
            continue
        flagged = group.rates["positive_rate"]
        before = terms.two_classes.orient(flagged.before.value)
        after = terms.two_classes.orient(flagged.after.value)
        lines.append(
            f"`{name}` {_gain(group, terms)}. `{terms.label_words[terms.favourable]}` is "
            f"predicted for {percent(after)} of it, against {percent(before)} before."
        )
    return lines


def withheld(sizes: Mapping[str, int]) -> list[str]:
    """Name the groups that have too few held-out rows for their rates to be shown."""
    if not sizes:
        return []
    return [
        f"No rates are shown for {named(list(sizes))}: with under {MIN_ROWS} held-out rows, they "
        "would give those people's labels away."
    ]


def _gain(group: GroupChange, terms: Terms) -> str:
    found = f"{rows_behind('tpr', terms)} found"
    wrongly_flagged = f"{rows_behind('fpr', terms)} wrongly flagged"
    kinds = [
        (group.rates["tpr"], group.positives, found, True),
        (group.rates["fpr"], group.count - group.positives, wrongly_flagged, False),
    ]
    changes = []
    gains = set()
    for rate, n_rows, what, more_is_better in kinds:
        if not n_rows:
            continue
        net = rate.newly_flagged - rate.no_longer_flagged
        change = f"{_more_or_fewer(net)} of its {n_rows:,} {what}"
        if rate.beyond_chance:
            gains.add((net > 0) == more_is_better)
        elif net:
            change += " (within chance)"
        changes.append(change)
    if not gains:
        outcome = "shows no clear change"
    elif len(gains) == 2:
        outcome = "gained in one way and lost in another"
    else:
        outcome = "gained in accuracy" if True in gains else "lost in accuracy"
    return f"{outcome}: {', and '.join(changes)}"


def _more_or_fewer(net: int) -> str:
    if net == 0:
        return "as many"
    return f"{net:,} more" if net > 0 else f"{-net:,} fewer"


def cut_off_warnings(cut_offs: Sequence[CutOff]) -> list[str]:
    """Warn if the score surely misses the tolerance at another cut-off than its own."""
    unfair = [each for each in cut_offs if each.not_met and not each.taught]
    if not unfair:
        return []
    worst = max(unfair, key=lambda each: each.gap.low)
    return [
        "The score was made fair only at its own cut-off of 0.5. At one that flags "
        f"{worst.flag_rate:.0%} of the rows, the gap is {as_bound(worst.gap)}. Do not rank by it "
        "or move the cut-off: teach again with --flag-rate."
    ]


def calibration_warnings(calibration: Mapping[str, GroupCalibration], terms: Terms) -> list[str]:
    """Warn if some group's probabilities are unlike its labels."""
    off = [name for name, group in calibration.items() if group.off]
    if not off:
        return []
    return [
        f"`probability` is off for {named(off)}: its mean is further from the share with "
        f"`{terms.label_words[1]}` than chance allows."
    ]


def small_groups(check: GapCheck) -> list[str]:
    """Name the groups that leave the tolerance open, and say what is known of the others."""
    if not check.not_shown or check.outcome == "met":
        return []
    doubt = (
        f"The tolerance is not demonstrated for {named(check.not_shown)}: with so few held-out "
        f"rows, a rate is unsure by more than {check.limit:g}."
    )
    if check.among_shown is None:
        return [doubt]
    consequences = {
        "met": "so it is met",
        "not_met": "and it is not met",
        "cannot_tell": "which leaves it open",
    }
    bound = as_bound(check.among_shown.measured).high
    consequence = consequences[check.among_shown.outcome]
    return [f"{doubt} Among the other groups the gap is at most {bound:.3f}, {consequence} there."]
