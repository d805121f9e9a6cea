"""The flip test of a taught model on held-out rows, and what a limit on flips has cost.

The counterfactuals come from a generator of their own, which has no part in teaching.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairteach.errors import InputError
from fairteach.fit.dataset import Dataset
from fairteach.fit.trial import Trial
from fairteach.fit.verdict import Terms, gap_interval
from fairteach.flips.result import count_flips
from fairteach.flips.sequential import SequentialGenerator
from fairteach.flips.versions import People, all_versions, fit_generator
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
    held_out = people.take(constrained & (data.fold > 0))
    try:
        if is_limited:  # it reads no label, and all rows make it the surest
            everybody = people.take(constrained)
            generator = fit_generator(everybody, fixed, groups=terms.constrained)
            held_out = held_out.sample(MOST_MOVES // len(terms.constrained), seed)
        else:
            training = people.take(constrained & trial.training)
            training = training.sample(QUICK_GENERATOR_ROWS, seed)
            generator = fit_generator(training, fixed, max_fits=0)
            held_out = held_out.sample(QUICK_ROWS, seed)
        rates = _rates(trial, list(trial.models[1]), held_out, generator, seed)
    except InputError:
        return "some group has too few rows"

    n_rows = len(held_out.among(generator.groups).group)
    result = FlipRates(n_rows, None if data.baseline else rates["plain"], rates["taught"], fixed)
    if not is_limited:
        return result
    result = replace(result, by_limits=_by_limits(data, trial, terms, rates))
    if len(generator.mechanisms) < 2:
        return result
    order = generator.parts(*reversed(generator.mechanisms))
    second = fit_generator(everybody, fixed, order, groups=terms.constrained)
    return replace(
        result, reversed_order=_rates(trial, ["taught"], held_out, second, seed)["taught"]
    )


def _rates(
    trial: Trial, names: list[str], people: People, generator: SequentialGenerator, seed: int
) -> dict[str, FlipRate]:
    versions = all_versions(people, generator, seed, explained=False)
    features = versions.cells.set_axis(pd.Index(versions.key["row"]))
    decisions = trial.decide(names, features, versions.key["to"])
    rates = {}
    for name in names:
        test = count_flips(versions.key, decisions[name])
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
        counts = terms.counts(rows, prediction)
        by_limits[name] = UnderLimits(
            error=terms.errors(counts)[terms.measure].item(),
            flagged=float(prediction.mean()),
            gap=gap_interval(terms.rates(counts)).value,
            flips=rates[name].finding.value,
        )
    return by_limits
