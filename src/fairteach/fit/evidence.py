"""Before and after teaching, on held-out rows: what report.json says of the predictions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import bdtr

from fairteach.fit import verdict
from fairteach.fit.settings import Goal
from fairteach.fit.verdict import RATES, Terms
from fairteach.metrics.audit import audit_counts
from fairteach.metrics.classification import nearly_constant
from fairteach.metrics.intervals import ALPHA, Tree, estimate, ratios, wilson

DRAWS = 2000
SIDES = ("before", "after")


def weigh(
    rows: pd.DataFrame,
    constrained: Sequence[str],
    goal: Goal,
    base_rate: float,
    favourable: int = 1,
    reference: str | None = None,
) -> Tree:
    """`rows` has `label`, `group`, `before` and `prediction`. `base_rate` is that of training.

    Errors are those of all rows, and gaps those between the constrained groups. The `reference` is
    by default the largest of them.
    """
    terms = Terms(goal, constrained, favourable)
    groups, sizes = terms.groups(rows), rows["group"].value_counts()
    constant = int(base_rate * (goal.cost_ratio or 1) > 1 - base_rate)
    guesses = [rows["before"], rows["prediction"], np.full(len(rows), constant)]
    counts = {
        name: terms.counts(rows, guess)
        for name, guess in zip([*SIDES, "constant"], guesses, strict=True)
    }
    models = {name: _model(found, terms) for name, found in counts.items()}
    models["constant"] |= {"predicts": constant, "nearly_constant": True}
    if (balanced := models["constant"]["balanced_error"]["value"]) is not None:
        models["constant"]["balanced_error"] = estimate(*[balanced] * 3)  # one half on any rows
    for side in SIDES:
        models[side]["checks"] = verdict.checks(counts[side], models[side]["gap"], terms)

    warnings = [
        f"No held-out row of `{constrained[group]}` has label {missing}, so a rate is undefined."
        for group, missing in np.argwhere(counts["after"][: len(constrained)].sum(2) == 0)
    ]
    if models["before"]["nearly_constant"]:
        warnings.append("The model before teaching is nearly constant, so its gap says little.")
    level = ALPHA / (2 * len(sizes))  # two rates of each group are tested
    by_group = {
        name: {"constrained": name in constrained, **_group(rows[rows["group"] == name], level)}
        for name in groups
    }
    reference = reference or max(constrained, key=lambda name: sizes.get(name, 0))
    return {
        "verdict": verdict.overall(each["verdict"] for each in models["after"]["checks"].values()),
        "criterion": goal.criterion,
        "objective": goal.objective,
        "measure": terms.measure,
        "max_gap": goal.max_gap,
        "min_ratio": goal.min_ratio,
        "flag_rate": goal.flag_rate,
        "cost_ratio": goal.cost_ratio,
        "favourable": favourable,
        **models,
        "change": _change(rows, terms),
        "by_group": by_group,
        "levelling": _levelling(models["before"]["gap"], by_group, favourable),
        "reference": reference,
        "ratios": _to_reference(counts, groups, reference, favourable),
        "warnings": warnings,
    }


def _model(counts: np.ndarray, terms: Terms) -> Tree:
    """An error that weighs the labels adds their margins in squares, which is Newcombe's rule."""
    (tn, fp), (fn, tp) = counts.sum(0)
    sizes = np.array([tn + fp, fn + tp])

    def weighted(weights: np.ndarray) -> Tree:
        value, low, high = (wilson([fp, fn], sizes) * weights / weights.sum()).reshape(3, 2)
        total = value.sum()
        return estimate(total, total - np.hypot(*(value - low)), total + np.hypot(*(high - value)))

    errors = {
        "error": estimate(*wilson(fp + fn, counts.sum())),
        "balanced_error": weighted(np.ones(2)),
    }
    if terms.goal.cost_ratio is not None:
        errors["weighted_error"] = weighted(sizes * np.array([1, terms.goal.cost_ratio]))
    return errors | {
        "flagged": estimate(*wilson(fp + tp, counts.sum())),
        "gap": _gap(counts, terms),
        "nearly_constant": bool(nearly_constant(counts)),
    }


def _change(rows: pd.DataFrame, terms: Terms) -> Tree:
    """After minus before, with intervals from a paired bootstrap of the rows."""
    outcomes = rows[["label", "before", "prediction"]].to_numpy()
    kinds, sizes = np.unique(outcomes, axis=0, return_counts=True)
    drawn = np.random.default_rng(0).multinomial(len(rows), sizes / len(rows), DRAWS)
    cells = np.eye(4)[kinds[:, :1] * 2 + kinds[:, 1:]]  # [kind, model, label and prediction]
    counts = np.tensordot(np.vstack([sizes, drawn]), cells, 1).reshape(-1, 2, 1, 2, 2)
    changes = {name: np.diff(errors)[:, 0] for name, errors in terms.errors(counts).items()}
    return {
        name: estimate(change[0], *np.quantile(change[1:], [ALPHA / 2, 1 - ALPHA / 2]))
        for name, change in changes.items()
    }


def _gap(counts: np.ndarray, terms: Terms) -> Tree:
    """With the rate in which the groups differ most, and the two groups at its ends."""
    groups = terms.constrained
    criterion = "predictive_equality" if terms.compared == ["fpr"] else terms.goal.criterion
    found = audit_counts(counts[: len(groups)], pd.Index(groups), DRAWS, np.random.default_rng(0))
    line = found.gaps.loc[criterion].to_dict()
    gap = estimate(line["difference"], line["low"], line["high"])
    if gap["value"] is None:
        return gap | dict.fromkeys(["noise_floor", "noise_floor_95", "rate", "highest", "lowest"])
    values = terms.rates(counts).value
    widest = np.ptp(values, axis=0).argmax()
    return gap | {
        "noise_floor": float(line["noise_floor"]),
        "noise_floor_95": float(line["noise_floor_95"]),
        "rate": terms.compared[widest],
        "highest": groups[int(values[:, widest].argmax())],
        "lowest": groups[int(values[:, widest].argmin())],
    }


def _group(rows: pd.DataFrame, level: float) -> Tree:
    """Each rate before and after, and whether McNemar's exact test finds a change at that level."""
    found: Tree = {"count": len(rows), "positives": int(rows["label"].sum())}
    for rate, labels in RATES.items():
        chosen = rows[rows["label"].isin(labels)]
        before, after = chosen["before"], chosen["prediction"]
        up, down = int((after > before).sum()), int((after < before).sum())
        found[rate] = {
            "before": estimate(*wilson(before.sum(), len(chosen))),
            "after": estimate(*wilson(after.sum(), len(chosen))),
            "newly_flagged": up,
            "no_longer_flagged": down,
            "beyond_chance": bool(2 * bdtr(min(up, down), up + down, 0.5) < level),
        }
    return found


def _levelling(gap: Tree, by_group: Tree, favourable: int) -> Tree | None:
    """How the two groups at the ends of the gap before have moved, in the rate of that gap.

    A change is in the share that gets the favourable prediction.
    """
    if not gap["value"]:
        return None
    ends = [gap["lowest"], gap["highest"]][:: 1 if favourable else -1]
    moves: Tree = {}
    for place, name in zip(["behind", "ahead"], ends, strict=True):
        rate = by_group[name][gap["rate"]]
        before, after = (
            rate[side]["value"] if favourable else 1 - rate[side]["value"] for side in SIDES
        )
        sign = int(np.sign(after - before)) if rate["beyond_chance"] else 0
        moves[place] = {"group": name, "before": before, "after": after, "clear_change": sign}
    helped, harmed = moves["behind"]["clear_change"] > 0, moves["ahead"]["clear_change"] < 0
    return {"rate": gap["rate"], "helped": helped, "harmed": harmed, **moves}


def _to_reference(
    counts: dict[str, np.ndarray], groups: list[str], reference: str, favourable: int
) -> Tree:
    """By group and rate: its share of favourable predictions over that of the reference."""
    if reference not in groups:  # none of its rows is held out
        return {}
    found: Tree = {name: {rate: {} for rate in RATES} for name in groups if name != reference}
    for side in SIDES:
        for rate, labels in RATES.items():
            sums = counts[side][:, labels].sum(1)
            against = ratios(sums[:, favourable], sums.sum(1))[..., groups.index(reference)]
            for name in found:
                found[name][rate][side] = estimate(*against[:, groups.index(name)])
    return found
