"""How one model does on held-out rows: its errors, its gap, and each group's figures."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairteach.fit.terms import Tallies, Tally, Terms, sampling_of
from fairteach.fit.verdict import as_bound
from fairteach.metrics.criteria import LABELS_BEHIND, figure_name
from fairteach.metrics.gaps import beyond_chance, measure_gap
from fairteach.metrics.intervals import (
    Interval,
    Z,
    wilson_interval,
)
from fairteach.metrics.kinds import Loss, Number
from fairteach.metrics.labels import TwoClasses
from fairteach.metrics.rows import amounts
from fairteach.metrics.sampling import Sampling

DRAWS = 2000


class WidestRate(NamedTuple):
    """The rate in which the constrained groups differ most, and the two groups at its ends."""

    rate: str
    highest: str
    lowest: str


@dataclass(frozen=True, repr=False)
class Performance:
    """How one model does on the held-out rows.

    Each figure is an `Interval`, with a `value` and the `low` and `high` ends of its 95 % interval.
    What is undefined is NaN.

    Attributes
    ----------
    errors : mapping of str to Interval
        On all rows: "error", "balanced_error" and, with a cost ratio, "weighted_error". A number
        has "unexplained_variance", which is 1 - R².
    flagged : Interval
        The share of the rows that is predicted 1, if the label has two classes.
    gap : Interval
        The largest difference between two constrained groups, in any rate of the criterion. Its
        `high` is the one-sided 95 % bound that the verdict goes by.
    noise_floor, noise_floor_95 : float
        The mean, and the 95th percentile, of the gap that a perfectly fair model shows by chance.
    widest : WidestRate or None
        Where the gap is.
    rates : mapping
        By group, and then by "tpr", "fpr" and "positive_rate". `by_group` has them as a table.
        Many classes have each for every class, as in "tpr[Sales]". A number has "mean_prediction",
        "mean_error", "mean_absolute_error", and the share above the value at which its gap is.
    nearly_constant : bool
        Whether the model nearly always predicts the same.
    auc : Interval or None
        That of the model's score, if it has one.
    """

    errors: Mapping[str, Interval]
    flagged: Interval
    gap: Interval
    noise_floor: float
    noise_floor_95: float
    widest: WidestRate | None
    rates: Mapping[str, Mapping[str, Interval]]
    nearly_constant: bool
    auc: Interval | None = None

    @property
    def error(self) -> Interval:
        """The share of wrong predictions or, of a number, that of its variance which is left."""
        return next(iter(self.errors.values()))

    @property
    def balanced_error(self) -> Interval:
        """The mean of the errors on each class."""
        return self.errors["balanced_error"]

    @property
    def by_group(self) -> pd.DataFrame:
        """Each group's rates and their intervals, in columns such as `tpr` and `tpr_low`."""
        rows = []
        for rates in self.rates.values():
            row: dict[str, float] = {}
            for name, rate in rates.items():
                row |= {name: rate.value, f"{name}_low": rate.low, f"{name}_high": rate.high}
            rows.append(row)
        return pd.DataFrame(rows, pd.Index(list(self.rates), name="group"))

    def __repr__(self) -> str:
        return f"error {self.error:.1%}, gap {as_bound(self.gap)}"


def performance_of(rows: pd.DataFrame, prediction: np.ndarray, terms: Terms) -> Performance:
    """Measure a model's predictions for the held-out rows."""
    tally = terms.tally(rows, prediction)
    names = terms.compared if isinstance(terms.kind, Number) else LABELS_BEHIND
    rates = {name: terms.rates(tally, DRAWS, [name]) for name in names}
    sure = beyond_chance(rates, pd.Index(terms.constrained))
    gap = measure_gap(rates, terms.compared, sure)
    widest = _widest_rate(tally, terms) if gap.difference.defined else None
    by_group = {name: _group_rates(tally, code) for code, name in enumerate(terms.groups(rows))}
    if isinstance(terms.kind, Number):
        for name, shares in by_group.items():
            members = (rows["group"] == name).to_numpy()
            at_gap = {widest.rate: shares[widest.rate]} if widest else {}
            by_group[name] = _means(rows[members], prediction[members]) | at_gap
    return Performance(
        errors=_errors(rows, prediction, terms),
        flagged=sampling_of(rows).share(prediction) if terms.is_binary else Interval(np.nan),
        gap=gap.difference._replace(high=terms.gap(tally).high),
        noise_floor=gap.noise_floor,
        noise_floor_95=gap.noise_floor_95,
        widest=widest,
        rates=by_group,
        nearly_constant=terms.is_nearly_constant(tally),
    )


def ratio_of_sums(loss: Loss, sampling: Sampling) -> Interval:
    """Give a ratio with the delta method's interval, in which each unit counts once."""
    if np.isnan(loss.ratio):
        return Interval(np.nan)
    influence = sampling.by_unit(loss.above - loss.ratio * loss.below) / loss.below.sum()
    half = Z * float(np.linalg.norm(influence))
    return Interval(loss.ratio, loss.ratio - half, loss.ratio + half)


def _means(rows: pd.DataFrame, prediction: np.ndarray) -> dict[str, Interval]:
    by_name = amounts(rows["label"].to_numpy(), prediction)
    sampling = sampling_of(rows)
    ones = np.ones(len(rows))
    return {name: ratio_of_sums(Loss(each, ones), sampling) for name, each in by_name.items()}


def _errors(rows: pd.DataFrame, prediction: np.ndarray, terms: Terms) -> dict[str, Interval]:
    label = rows["label"].to_numpy()
    wrong = prediction != label
    sampling = sampling_of(rows)
    if not isinstance(terms.kind, TwoClasses):
        losses = terms.kind.losses(label, prediction)
        errors = {
            name: ratio_of_sums(each, sampling).within(0, np.inf) for name, each in losses.items()
        }
        return errors | ({"error": sampling.share(wrong)} if "error" in errors else {})

    sizes = np.bincount(label, minlength=2)
    effects = sampling.design_effects(wrong, label, 2)
    by_label = wilson_interval(np.bincount(label, wrong, 2) / effects, sizes / effects)
    errors = {
        "error": sampling.share(wrong),
        "balanced_error": _weighted_mean(by_label, np.ones(2)),
    }
    if cost_ratio := terms.goal.cost_ratio:
        errors["weighted_error"] = _weighted_mean(by_label, sizes * np.array([1, cost_ratio]))
    return errors


def _weighted_mean(shares: Interval, weights: np.ndarray) -> Interval:
    """Average two shares, and add their margins in squares, which is Newcombe's rule."""
    value, low, high = np.array(shares) * weights / weights.sum()
    mean = float(value.sum())
    below = float(np.hypot(*(value - low)))
    above = float(np.hypot(*(high - value)))
    return Interval(mean, mean - below, mean + above)


def _widest_rate(tally: Tally | Tallies, terms: Terms) -> WidestRate:
    rates = terms.rates(tally)
    widest = np.ptp(rates.value, axis=0).argmax()
    return WidestRate(
        rate=rates.outcomes[widest],
        highest=terms.constrained[int(rates.value[:, widest].argmax())],
        lowest=terms.constrained[int(rates.value[:, widest].argmin())],
    )


def _group_rates(tally: Tally | Tallies, group: int) -> dict[str, Interval]:
    rates = {}
    for outcome, part in tally.by_outcome.items():
        for name in LABELS_BEHIND:
            counts = part.effective(name)[group]
            rates[figure_name(name, outcome)] = wilson_interval(counts[1], counts.sum())
    return rates
