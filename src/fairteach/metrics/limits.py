"""An audit's gaps against the limits that a user sets on them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from fairteach.metrics.audit_result import Audit
from fairteach.metrics.gaps import ROUNDING
from fairteach.metrics.intervals import Interval


@dataclass(frozen=True)
class LimitCheck:
    """One criterion's gap against its limit, over all rows and in each period."""

    criterion: str
    limit: float
    attribute: str | None
    """The attribute whose groups are compared. None stands for the combinations of all."""
    gap: Interval
    by_period: Mapping[str, Interval]

    @property
    def broken_overall(self) -> bool:
        """Whether the gap over all rows is above the limit, or undefined."""
        return not self.gap.value <= self.limit + ROUNDING

    @property
    def broken_periods(self) -> list[str]:
        """The periods whose gap is above the limit, and beyond chance.

        A period has few rows, and among many periods noise alone would put some above any limit.
        """
        return [
            name
            for name, gap in self.by_period.items()
            if gap.value > self.limit + ROUNDING and gap.low > 0
        ]

    @property
    def unsettled_periods(self) -> list[str]:
        """The periods whose gap is undefined, or above the limit by what may be chance."""
        broken = self.broken_periods
        return [
            name
            for name, gap in self.by_period.items()
            if not gap.value <= self.limit + ROUNDING and name not in broken
        ]

    @property
    def verdict(self) -> Literal["broken", "not_demonstrated", "met"]:
        """It is met if the whole interval is within the limit, over all rows and in each period."""
        if self.broken_overall or self.broken_periods:
            return "broken"
        gaps = [self.gap, *self.by_period.values()]
        is_within = all(gap.high <= self.limit + ROUNDING for gap in gaps)
        return "met" if is_within else "not_demonstrated"


def check_limits(result: Audit, limits: Mapping[str, float]) -> list[LimitCheck]:
    """Check each criterion's limit on every attribute that was audited alone, and then on all."""
    audits = [*result.attributes.items(), (None, result)]
    checks = []
    for criterion, limit in limits.items():
        for attribute, part in audits:
            by_period = {name: period.gap(criterion) for name, period in part.periods.items()}
            checks.append(LimitCheck(criterion, limit, attribute, part.gap(criterion), by_period))
    return checks
