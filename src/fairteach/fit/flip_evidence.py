"""The flip test of a taught model on held-out rows, and what a limit on flips has cost.

The counterfactuals come from a generator of their own, which has no part in teaching. Under a
limit on flips it moves the columns in the order that was taught, and another reverses that order.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairteach.errors import InputError
from fairteach.fit.dataset import Dataset
from fairteach.fit.terms import Terms
from fairteach.fit.trial import Trial
from fairteach.flips.result import count_flips
from fairteach.flips.versions import AllVersions, People, all_versions, fit_generator
from fairteach.metrics.intervals import Interval

# With no limit on flips, the test is a quick one.
QUICK_COLUMNS = 30
QUICK_GENERATOR_ROWS = 3000
QUICK_ROWS = 5000
MOST_MOVES = 100_000


@dataclass(frozen=True)
class FlipRate:
    """The share of one model's decisions that would change in another group."""

    rate: Interval
    column_only: float
    floor: float
    failed: bool
    """Whether the rate is surely under the floor, and so is no finding."""

    @property
    def finding(self) -> Interval:
        """The rate, which a failed test leaves undefined."""
        return Interval(np.nan) if self.failed else self.rate


@dataclass(frozen=True)
class UnderLimits:
    """How a model that was taught with some of the limits does on the held-out rows."""

    error: float
    """Of the kind that was kept low."""
    flagged: float
    gap: float
    flips: float


@dataclass(frozen=True)
class FlipRates:
    """The flip test of the models before and after.

    Attributes
    ----------
    rows : int
        The held-out rows that were moved.
    before, after : FlipRate
        Given predictions cannot be tested, so then there is none before.
    fixed : list of str
        The columns that no counterfactual changed.
    reversed_order : FlipRate or None
        With a limit on flips, a second reading of the taught model, by a generator that moves the
        columns in the opposite order. There is none if under two columns move.
    by_limits : mapping of str to UnderLimits
        With a limit on flips: the `plain` model, the `taught` one and, if that has a tolerance
        too, those with `no_flip_limit` and with `no_gap_limit`.
    """

    rows: int
    before: FlipRate | None
    after: FlipRate
    fixed: list[str]
    reversed_order: FlipRate | None = None
    by_limits: Mapping[str, UnderLimits] | None = None


def examine_flips(data: Dataset, trial: Trial, terms: Terms, seed: int) -> FlipRates | str:
    """Run the flip test, or say why there is none."""
    columns = list(trial.taught.model.columns.used)
    is_limited = terms.goal.max_flips is not None
    if data.score:
        return "your model would have to score the counterfactuals"
    if data.inputs.embedded:
        kind = "texts" if data.files is None else "images"
        return f"{kind} would need a generator of their own"
    if len(columns) > QUICK_COLUMNS and not is_limited:
        return f"it would take long with over {QUICK_COLUMNS} columns"

    features = data.features[columns]
    people = People(features, features, data.group, features[[]], data.kinds)
    fixed = [name for name in data.fixed if name in columns]
    constrained = data.group.isin(terms.constrained).to_numpy()
    is_first = ~pd.Index(data.repeats.unit).duplicated()  # so that a person counts once
    held_out = people.take(constrained & (data.fold > 0) & is_first)
    names = list(trial.models[1])
    if not is_limited:
        training = people.take(constrained & data.training).sample(QUICK_GENERATOR_ROWS, seed)
        held_out = held_out.sample(QUICK_ROWS, seed)
        try:
            generator = fit_generator(training, fixed, max_fits=0)
            versions = all_versions(held_out, generator, seed, explained=False)
        except InputError:
            return "some group has too few rows"
        rates = _rates(trial, names, [versions])
        before = None if data.baseline else rates["plain"]
        return FlipRates(versions.key["row"].nunique(), before, rates["taught"], fixed)

    held_out = held_out.sample(MOST_MOVES // len(terms.constrained), seed)
    everybody = people.take(constrained).sample(MOST_MOVES, seed)  # a generator reads no label

    def versions_in(orders: Mapping[int, list[str]]) -> list[AllVersions]:
        """Move the rows of each fold in its order. Folds with one order share a generator."""
        parts = []
        for order in dict.fromkeys(map(tuple, orders.values())):
            folds = [fold for fold in orders if tuple(orders[fold]) == order]
            rows = held_out.take(trial.fold[held_out.group.index].isin(folds).to_numpy())
            generator = fit_generator(everybody, fixed, order, groups=terms.constrained)
            parts.append(all_versions(rows, generator, seed, explained=False))
        return parts

    try:
        rates = _rates(trial, names, versions_in(trial.orders))
    except InputError:
        return "some group has too few rows"
    second = None
    if any(len(order) > 1 for order in trial.orders.values()):
        reversed_orders = {fold: order[::-1] for fold, order in trial.orders.items()}
        second = _rates(trial, ["taught"], versions_in(reversed_orders))["taught"]
    before = None if data.baseline else rates["plain"]
    by_limits = _by_limits(data, trial, terms, rates)
    return FlipRates(len(held_out.group), before, rates["taught"], fixed, second, by_limits)


def _rates(trial: Trial, names: list[str], parts: list[AllVersions]) -> dict[str, FlipRate]:
    key = pd.concat([part.key for part in parts], ignore_index=True)
    features = pd.concat([part.cells for part in parts]).set_axis(pd.Index(key["row"]))
    rates = {}
    for name, decisions in trial.decide(names, features, key["to"]).items():
        test = count_flips(key, decisions, trial.changes)
        rate = Interval(test.rate, *test.interval)
        rates[name] = FlipRate(rate, test.column_only, test.floor, test.failed)
    return rates


def _by_limits(
    data: Dataset, trial: Trial, terms: Terms, rates: Mapping[str, FlipRate]
) -> dict[str, UnderLimits]:
    rows = trial.rows
    decisions = trial.decide(list(rates), data.features.loc[rows.index], rows["group"])
    by_limits = {}
    for name, prediction in decisions.items():
        by_limits[name] = UnderLimits(
            error=terms.error(rows, prediction),
            flagged=float(prediction.mean()),
            gap=terms.gap(terms.tally(rows, prediction)).value,
            flips=rates[name].finding.value,
        )
    return by_limits
