"""Whether a model keeps each limit that was set, and whether it is worth switching to.

What a taught model was asked for, as measures of its predictions.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairteach.fit.settings import Goal
from fairteach.metrics.classification import confusion, error_rate
from fairteach.metrics.intervals import Tree, Z, critical_value, estimate, ratios, wilson
from fairteach.metrics.rates import GroupRates as Rates

RATES = {"tpr": [1], "fpr": [0], "positive_rate": [0, 1]}
"""The labels of the rows that each is a share of."""


@dataclass(frozen=True)
class Terms:
    goal: Goal
    constrained: Sequence[str]
    favourable: int = 1

    @property
    def compared(self) -> list[str]:
        """The rates of the gap. Equal opportunity is among the rows with the favourable label."""
        if self.goal.criterion == "equal_opportunity":
            return ["tpr" if self.favourable else "fpr"]
        return ["positive_rate"] if self.goal.criterion == "demographic_parity" else ["tpr", "fpr"]

    @property
    def measure(self) -> str:
        """The error that the model was taught to keep low."""
        return self.goal.objective if self.goal.cost_ratio is None else "weighted_error"

    def groups(self, rows: pd.DataFrame) -> list[str]:
        """The constrained ones come first."""
        return [*self.constrained, *sorted(set(rows["group"].unique()) - set(self.constrained))]

    def counts(self, rows: pd.DataFrame, guess: ArrayLike) -> np.ndarray:
        """[group, label, prediction], in the order of `groups`."""
        groups = self.groups(rows)
        code = pd.Index(groups).get_indexer(pd.Index(rows["group"]))
        return confusion(rows["label"].to_numpy(), np.asarray(guess, int), code, len(groups))

    def errors(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        """In the weighted error, a row with label 1 counts `cost_ratio` times."""
        errors = {
            "error": error_rate(counts),
            "balanced_error": error_rate(counts, "balanced_error"),
        }
        if self.goal.cost_ratio is not None:
            errors["weighted_error"] = error_rate(counts * np.array([[1], [self.goal.cost_ratio]]))
        return errors

    def rates(self, counts: np.ndarray, draws: int = 1) -> Rates:
        """[constrained group, compared rate]."""
        held = counts[: len(self.constrained)]
        sums = np.stack([held[:, RATES[name]].sum(1) for name in self.compared], 1)
        return Rates.of_counts(sums, sums, draws, np.random.default_rng(0))


def gap_interval(rates: Rates) -> np.ndarray:
    """The largest difference in a rate and its bounds, as the audit has them. NaN if undefined."""
    groups, strata = rates.value.shape
    pairs = ~np.eye(groups, dtype=bool)
    low = rates.differences(critical_value(groups, strata)).low[pairs].max()
    high = rates.differences(Z).high[pairs].max()
    return np.clip([np.ptp(rates.value, axis=0).max(), low, high], 0, 1)


Verdict = Literal["met", "not_met", "cannot_tell"]
BUDGET_SLACK = 0.01
POWER = 0.8  # how often the rows that a model with no gap is said to need do show it
SCALES = np.geomspace(1.05, 1000, 141)  # the multiples of the rows that are tried


def overall(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=["not_met", "cannot_tell", "met"].index)


def gap_check(counts: np.ndarray, gap: Tree, terms: Terms) -> Tree:
    """`gap` is the audit's. A group is not shown if its own rate is less sure than the limit."""
    limit, rates = terms.goal.max_gap, terms.rates(counts, draws=1000)
    verdict = _within(gap["interval"], limit)
    _, low, high = wilson(rates.value * rates.size, rates.size)
    shown, names = ((high - low) / 2 <= limit).all(1), np.array(terms.constrained)
    check: Tree = {
        "verdict": verdict,
        "limit": limit,
        "at_most": gap["interval"] and gap["interval"][1],
        "not_shown": names[~shown].tolist(),
        "among_shown": None,
        "rows_to_settle": None,
        "supposing": None,
    }
    if 2 <= shown.sum() < len(shown):
        among = estimate(
            *gap_interval(Rates(rates.value[shown], rates.size[shown], rates.by_chance))
        )
        check["among_shown"] = among | {"verdict": _within(among["interval"], limit)}
    if verdict != "cannot_tell" or gap["value"] is None or limit == 0:
        return check

    def settled(scale: float) -> bool:
        bounds = gap_interval(replace(rates, size=rates.size * scale))[1:]
        return _within(bounds.tolist(), limit) != "cannot_tell"

    # A gap within its noise floor would not stay as it is on more rows.
    if gap["value"] <= gap["noise_floor_95"] and (scale := _scale_for_no_gap(rates, limit)) > 1:
        return check | {"rows_to_settle": _rounded_up(scale * counts.sum()), "supposing": "no_gap"}
    return check | {"rows_to_settle": _rows_until(settled, counts), "supposing": "as_measured"}


def ratio_check(counts: np.ndarray, least: float, terms: Terms) -> Tree:
    """The lowest share of favourable predictions among the groups, over the highest."""
    held = counts[: len(terms.constrained)].sum(1)
    favoured, rows, pairs = held[:, terms.favourable], held.sum(1), ~np.eye(len(held), dtype=bool)

    def at(scale: float) -> Tree:
        """As for a gap, only the bound that any pair could move by chance allows for all pairs."""
        low = ratios(favoured * scale, rows * scale)[1][pairs].min()
        high = ratios(favoured * scale, rows * scale, critical_value(len(held)))[2][pairs].min()
        share = wilson(favoured, rows)[0]
        value = share.min() / share.max() if share.max() > 0 else np.nan
        found = estimate(value, low, min(high, 1))
        shortfall = found["interval"] and [1 - end for end in found["interval"][::-1]]
        return found | {"verdict": _within(shortfall, 1 - least)}

    check = at(1) | {"limit": least, "rows_to_settle": None}
    if check["verdict"] == "cannot_tell" and check["value"] is not None:
        check["rows_to_settle"] = _rows_until(lambda n: at(n)["verdict"] != "cannot_tell", counts)
    return check


def budget_check(counts: np.ndarray, wanted: float) -> Tree:
    """Met if the share flagged is within a point, and not met if none of its interval is."""
    share, low, high = wilson(counts[..., 1].sum(), counts.sum())
    verdict: Verdict = "cannot_tell"
    if abs(share - wanted) <= BUDGET_SLACK + 1e-12:
        verdict = "met"
    elif low > wanted + BUDGET_SLACK or high < wanted - BUDGET_SLACK:
        verdict = "not_met"
    return estimate(share, low, high) | {"verdict": verdict, "limit": wanted}


def checks(counts: np.ndarray, gap: Tree, terms: Terms) -> dict[str, Tree]:
    """One for each limit that was set."""
    found, goal = {"gap": gap_check(counts, gap, terms)}, terms.goal
    if goal.min_ratio is not None:
        found["ratio"] = ratio_check(counts, goal.min_ratio, terms)
    if goal.flag_rate is not None:
        found["budget"] = budget_check(counts, goal.flag_rate)
    return found


def reason_to_keep(report: Tree) -> Literal["meets_limits", "no_gain"] | None:
    """Why the model before is as good a choice as the taught one, if it is.

    The taught one is better if it surely errs less, or is nearer to a limit that the other misses.
    """
    change = report["change"][report["measure"]]["interval"]
    theirs, ours = (_misses(report[side]) for side in ("before", "after"))
    if change is None or change[1] < 0 or np.isnan(theirs).any():
        return None
    if not theirs.any():
        return "meets_limits"
    return "no_gain" if (theirs <= ours).all() else None


def _misses(model: Tree) -> np.ndarray:
    """How far each measured value is beyond its limit. A budget is missed only beyond chance."""
    misses = []
    for name, check in model["checks"].items():
        value = (model["gap"] if name == "gap" else check)["value"]
        excess = np.nan if value is None else value - check["limit"]
        if name == "budget":
            excess = abs(excess) if check["verdict"] == "not_met" else 0
        misses.append(-excess if name == "ratio" else excess)
    return np.clip(misses, 0, None)


def _within(interval: Sequence[float] | None, limit: float) -> Verdict:
    low, high = interval or (-np.inf, np.inf)
    return "met" if high <= limit else "not_met" if low > limit else "cannot_tell"


def _scale_for_no_gap(rates: Rates, limit: float) -> float:
    """The upper bound of a model with no gap falls with the root of the rows."""
    pooled = ((rates.value * rates.size).sum(0) + 1) / (rates.size.sum(0) + 2)
    variance = pooled * (1 - pooled) / rates.size
    bounds = (
        rates.by_chance[:, :, None]
        - rates.by_chance[:, None]
        + Z * np.sqrt(variance[:, None] + variance)
    )
    largest = bounds[:, ~np.eye(len(variance), dtype=bool)].max((1, 2))
    return float(np.quantile(largest, POWER) / limit) ** 2


def _rows_until(settled: Callable[[float], bool], counts: np.ndarray) -> int | None:
    """None if a thousand times the rows would not do."""
    return next((_rounded_up(scale * counts.sum()) for scale in SCALES if settled(scale)), None)


def _rounded_up(rows: float) -> int:
    """To two significant digits."""
    step = 10 ** max(len(str(int(rows))) - 2, 0)
    return int(np.ceil(rows / step)) * step
