"""The result of the audit of a model's predictions."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from fairteach.data.groups import Typo
from fairteach.metrics.criteria import Task, outcome_of, rate_of
from fairteach.metrics.gaps import Difference, GroupRates, least_ratio, meets_four_fifths
from fairteach.metrics.intervals import Interval
from fairteach.metrics.periods import Change, Drift


@dataclass(frozen=True)
class Audit:
    """The result of `audit`.

    Attributes
    ----------
    verdict : {"unequal", "not_demonstrated"}
        Whether some groups differ beyond chance: overall, by one attribute or in some period.
    by_group, by_class : DataFrame
        Each group's confusion matrix and rates; for many classes, the rates of each class.
    gaps : DataFrame
        For each criterion: the `difference`, highest group minus lowest, with its 95 % interval
        from `low` to `high`; the `ratio`, lowest over highest; `relative`, highest over lowest
        minus 1; and `noise_floor` and `noise_floor_95`, the mean and the 95th percentile of the
        difference with the groups shuffled. `difference` and `relative` are the least ε of the
        lecture's additive and multiplicative relaxations.
    four_fifths : bool or None
        Whether each group gets the favourable outcome at least 0.8 times as often as any.
    notes : list of str
        What was assumed, and why any value is undefined. Such a value is NaN.
    beyond_chance : dict
        By rate, two groups that differ even after allowing for every rate and pair of groups.
    pos_label, assumed
        The positive label, which is also the favourable one; and whether that was left to custom.
    rates : mapping
        The rates behind the gaps, with their noise.
    typos : mapping
        The tiny groups whose names nearly are those of large ones. They set no gap.
    attributes, periods : mapping of Audit
        With `each`, the audit of every attribute alone. With `over`, that of every period, whose
        tables `by_period` and `gaps_by_period` stack.
    drift : mapping
        By rate, two groups whose difference changes over the periods beyond chance, and when.
    shift : Change or None
        Such a change in the positive rate of all groups together, in a binary task.
    """

    by_group: pd.DataFrame
    gaps: pd.DataFrame
    notes: list[str]
    beyond_chance: dict[str, Difference] = field(default_factory=dict)
    pos_label: Any = 1
    assumed: bool = True
    rates: Mapping[str, GroupRates] = field(default_factory=dict, repr=False)
    typos: Mapping[Hashable, Typo] = field(default_factory=dict)
    attributes: Mapping[str, "Audit"] = field(default_factory=dict, repr=False)
    periods: Mapping[str, "Audit"] = field(default_factory=dict, repr=False)
    drift: Mapping[str, Drift] = field(default_factory=dict)
    shift: Change | None = None
    task: Task = "binary"

    @property
    def verdict(self) -> Literal["unequal", "not_demonstrated"]:
        """Whether some groups differ beyond chance: overall, by one attribute or in some period."""
        parts = [*self.attributes.values(), *self.periods.values()]
        if self.beyond_chance or self.drift or any(part.verdict == "unequal" for part in parts):
            return "unequal"
        return "not_demonstrated"

    @property
    def by_class(self) -> pd.DataFrame:
        """With many classes, the rates of each against the rest, indexed by class and group."""
        tables: dict[str, dict[str, pd.Series]] = {}
        for name in filter(outcome_of, self.by_group):
            tables.setdefault(outcome_of(name), {})[rate_of(name)] = self.by_group[name]
        return _stacked({name: pd.DataFrame(rates) for name, rates in tables.items()}, "class")

    @property
    def by_period(self) -> pd.DataFrame:
        """Every period's `by_group`, indexed by period and group. It is empty without `over`."""
        return _stacked({name: period.by_group for name, period in self.periods.items()})

    @property
    def gaps_by_period(self) -> pd.DataFrame:
        """Every period's `gaps`, indexed by period and criterion. It is empty without `over`."""
        return _stacked({name: period.gaps for name, period in self.periods.items()})

    def gap(self, criterion: str) -> Interval:
        """Return one criterion's difference between the groups, with its interval."""
        return Interval(*self.gaps.loc[[criterion], ["difference", "low", "high"]].iloc[0].tolist())

    @property
    def compared(self) -> pd.DataFrame:
        """The rows of `by_group` that the gaps are measured on: all but the likely typos."""
        return self.by_group[compared_among(self.by_group.index, self.typos)]

    @property
    def unfavourable_ratio(self) -> float:
        """The ratio of the four-fifths rule, were the other outcome the favourable one."""
        return float(least_ratio(1 - self.rates["positive_rate"].value))

    @property
    def four_fifths(self) -> bool | None:
        """Whether each group gets the favourable outcome at least 0.8 times as often as any.

        It is None if nobody gets it, or if the answer turns on a `pos_label` that was not given.
        Many classes and numbers have no favourable outcome.
        """
        ratio = self.gaps["ratio"]["demographic_parity"]
        if self.task != "binary" or np.isnan(ratio):
            return None
        is_met = meets_four_fifths(ratio)
        if not self.assumed or np.isnan(self.unfavourable_ratio):
            return is_met
        return is_met if is_met == meets_four_fifths(self.unfavourable_ratio) else None


def _stacked(tables: Mapping[str, pd.DataFrame], level: str = "period") -> pd.DataFrame:
    return pd.concat(tables, names=[level]) if tables else pd.DataFrame()


def compared_among(groups: pd.Index, typos: Mapping[Hashable, Typo]) -> np.ndarray:
    """Mark the groups that are no likely typos."""
    return np.array([group not in typos for group in groups])
