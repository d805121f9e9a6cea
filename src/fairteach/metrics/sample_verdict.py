"""What the generator audit finds, and what that comes to."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fairteach.metrics.copies import Copies
from fairteach.metrics.rates import ALPHA
from fairteach.metrics.sample_gaps import TESTED

SHARES_LEVEL, HEADLINE_LEVEL = ALPHA / 2, ALPHA / 2 / (len(TESTED) + 1)
"""A verdict's 5 % of false alarms: half for the shares, and half for the deltas and `poor`."""


@dataclass(frozen=True)
class SampleAudit:
    by_group: pd.DataFrame
    """Each group's counts, shares and measures, each measure with `_low`, `_high` and `_floor`."""
    gaps: pd.DataFrame
    """Each measure's `delta` of EGT, with its interval, floor and `p_value`."""
    shares: pd.DataFrame
    """EGO, MGO and the three published criteria on shares."""
    notes: list[str]
    copies: Copies
    columns: pd.DataFrame | None
    """For tables, the columns in which a group's generated rows differ beyond chance."""
    oracle: pd.DataFrame | None
    """If the group had to be learnt, that classifier's `error` for each group."""

    @property
    def unequal(self) -> list[str]:
        """The measures whose delta is beyond chance, after allowing for all that is tested."""
        sure = (self.gaps["p_value"] < HEADLINE_LEVEL) & (self.gaps["low"] > 0)
        return [name for name in TESTED if sure[name]]

    @property
    def shares_differ(self) -> bool:
        """Whether the generated shares miss the real ones, with the same allowance."""
        return bool(self.shares["p_value"]["mgo"] < SHARES_LEVEL and self.shares["low"]["mgo"] > 0)

    @property
    def poor(self) -> list[Hashable]:
        """The groups whose generated samples can be told from their real ones, beyond chance."""
        groups, sure = self.by_group, np.zeros(len(self.by_group), bool)
        widen = ndtri(HEADLINE_LEVEL / 2 / len(groups)) / ndtri(ALPHA / 2)
        for name in ("js", "kernel"):
            value, low = groups[name], groups[f"{name}_low"]
            sure |= (low > 0) & (value > widen * (value - low))
        return list(groups.index[sure])

    @property
    def worst_group(self) -> Hashable | None:
        """By the first measure that is unequal, or else among the poor groups if some are not."""
        if self.unequal:
            return self.badness(self.unequal[0]).idxmax()
        if 0 < len(poor := self.poor) < len(self.by_group):
            return max(poor, key=self.badness("js").get)
        return None

    def badness(self, measure: str) -> pd.Series:
        """Higher is worse. What is ideal in precision and recall depends on the group's shape."""
        values = self.by_group[measure]
        if measure in ("precision", "recall"):
            return self.by_group[f"{measure}_floor"].fillna(1) - values
        return values

    @property
    def verdict(self) -> str:
        """The first that holds. `fine` means that no fault was shown at this sample size."""
        verdicts = {
            "unequal": bool(self.unequal),
            "equally poor": len(self.poor) == len(self.by_group),
            "poor for some": bool(self.poor),
            "copies": self.copies.beyond_chance,
            "shares differ": self.shares_differ,
            "columns differ": self.columns is not None and not self.columns.empty,
            "too few samples": bool(self.by_group["kernel"].isna().any()),
        }
        return next((name for name, holds in verdicts.items() if holds), "fine")
