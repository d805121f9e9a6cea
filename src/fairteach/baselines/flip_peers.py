"""The rivals of teaching with pairs: other ways to a logistic regression with few flips.

Each gives models of several strengths. Where it may help, a model comes with shared slopes and with
a group's own, as ours has them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from fairlearn.preprocessing import CorrelationRemover

from fairteach.fit.calibration import log_odds
from fairteach.fit.constraints import Pairs
from fairteach.fit.direct import DirectTeacher
from fairteach.fit.settings import Goal, make_classifier
from fairteach.fit.students import LogisticStudent, SklearnStudent

STRENGTHS = (0.6, 0.8, 0.9, 1.0)
PARITY_GAPS = (0.0, 0.03, 0.06, 0.1)
COUNTERFACTUAL_SHARES = (0.3, 0.5)
KEPT_SHARES = (1.0, 0.75, 0.5, 0.25)  # of the columns, when proxies are dropped
QUANTILES = np.linspace(0, 1, 101)

OfRows = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A function of encoded rows, without the group's indicators, and of their groups."""
Models = Iterator[tuple[str, OfRows]]
"""Each model's setting in words, and its logit."""


@dataclass(frozen=True)
class Training:
    """What a peer learns from."""

    x: np.ndarray
    """Without the group's indicators."""
    label: np.ndarray
    group: np.ndarray
    sources: np.ndarray
    """For each column of `x`, the number of the table's column that it comes from."""
    pairs: Pairs
    """The counterfactuals that teach our method."""
    l2: float

    @property
    def n_groups(self) -> int:
        """The number of groups."""
        return int(self.group.max()) + 1

    def indicators(self, group: np.ndarray) -> np.ndarray:
        """Give [row, group]."""
        return np.eye(self.n_groups)[group]

    def by_group(self, statistic: Callable[..., np.ndarray]) -> np.ndarray:
        """Give a statistic of each column, with the group as the first axis."""
        return np.array([statistic(self.x[self.group == g], axis=0) for g in range(self.n_groups)])

    def logistic(self, transform: OfRows) -> OfRows:
        """Fit a logistic regression to the transformed rows, and give its logit."""
        model = make_classifier("logistic", self.l2, 0)
        model.fit(transform(self.x, self.group), self.label)
        return lambda x, group: model.decision_function(transform(x, group))


def drop_group(rows: Training) -> Models:
    """Hide the group."""
    yield "all columns", rows.logistic(lambda x, group: x)


def drop_proxies(rows: Training) -> Models:
    """Hide the group, and the columns whose means differ most between the groups."""
    by_part = np.ptp(rows.by_group(np.mean), axis=0) / (rows.x.std(axis=0) + 1e-12)
    differences = np.zeros(rows.sources.max() + 1)
    np.maximum.at(differences, rows.sources, by_part)
    rank = differences.argsort().argsort()[rows.sources]
    for share in KEPT_SHARES:
        kept = rank < max(share * len(differences), 1)
        yield f"{share:.0%} of the columns", rows.logistic(partial(_columns, kept))


def _columns(kept: np.ndarray, x: np.ndarray, group: np.ndarray) -> np.ndarray:
    return x[:, kept]


def demographic_parity(rows: Training) -> Models:
    """Flag each group equally often. Our direct teacher finds the rule."""
    for slopes, with_group in _with_group(rows).items():
        x = with_group(rows.x, rows.group)
        goal = Goal(criterion="demographic_parity", max_gap=0.0)
        student = LogisticStudent(l2=rows.l2)
        teacher = DirectTeacher(student, x, rows.label, rows.group, goal, safety_margin=0)
        for gap in PARITY_GAPS:
            scores = teacher.teach(gap).student.scores
            yield f"gap {gap:g}, {slopes}", partial(_logits, scores, with_group)


def _logits(
    scores: Callable[[np.ndarray], np.ndarray], transform: OfRows, x: np.ndarray, group: np.ndarray
) -> np.ndarray:
    return log_odds(scores(transform(x, group)))


def _with_group(rows: Training) -> dict[str, OfRows]:
    def shared(x: np.ndarray, group: np.ndarray) -> np.ndarray:
        return np.hstack([x, rows.indicators(group)])

    def own(x: np.ndarray, group: np.ndarray) -> np.ndarray:
        indicators = rows.indicators(group)
        return np.hstack([*(x * each[:, None] for each in indicators.T), indicators])

    return {"shared slopes": shared, "own slopes": own}


def correlation_remover(rows: Training) -> Models:
    """Remove each column's linear dependence on the group, with fairlearn."""

    def with_group(x: np.ndarray, group: np.ndarray) -> np.ndarray:
        return np.hstack([rows.indicators(group)[:, 1:], x])

    remover = CorrelationRemover(sensitive_feature_ids=list(range(rows.n_groups - 1)))
    remover.fit(with_group(rows.x, rows.group))
    return _repaired(rows, lambda x, group: remover.transform(with_group(x, group)))


def quantile_repair(rows: Training) -> Models:
    """Move each number to the groups' mean quantile at its rank, after Feldman et al.

    A category's indicators have no ranks, so they lose their group's mean.
    """
    quantiles = rows.by_group(partial(np.quantile, q=QUANTILES))  # [group, level, column]
    common = np.average(quantiles, axis=0, weights=np.bincount(rows.group))
    means = rows.by_group(np.mean)
    numbers = np.flatnonzero(~np.isin(rows.x, [0, 1]).all(axis=0))

    def repair(x: np.ndarray, group: np.ndarray) -> np.ndarray:
        repaired = x - means[group]
        for code, of_group in enumerate(quantiles):
            members = group == code
            for column in numbers:
                # Equal values share the mean of what their ranks are moved to.
                values, tie = np.unique(of_group[:, column], return_inverse=True)
                targets = np.bincount(tie, common[:, column]) / np.bincount(tie)
                repaired[members, column] = np.interp(x[members, column], values, targets)
        return repaired

    return _repaired(rows, repair)


def residuals(rows: Training) -> Models:
    """Standardise each number within its group, and take a category's group mean away."""
    means = rows.by_group(np.mean)
    is_indicator = np.isin(rows.x, [0, 1]).all(axis=0)
    spreads = rows.by_group(np.std)
    spreads = np.where(is_indicator | (spreads == 0), 1, spreads)
    return _repaired(rows, lambda x, group: (x - means[group]) / spreads[group])


def _repaired(rows: Training, repair: OfRows) -> Models:
    def partly(strength: float, x: np.ndarray, group: np.ndarray) -> np.ndarray:
        return x + strength * (repair(x, group) - x)

    for strength in STRENGTHS:
        yield f"strength {strength:g}", rows.logistic(partial(partly, strength))


def augmentation(rows: Training) -> Models:
    """Learn from the real rows and from their counterfactuals, which keep the label."""
    moved = rows.pairs.x
    x = np.vstack([rows.x, moved])
    group = np.append(rows.group, rows.pairs.group)
    label = np.append(rows.label, rows.label[rows.pairs.row])
    even_share = 1 - 1 / rows.n_groups  # at which each version of a row counts equally
    for slopes, with_group in _with_group(rows).items():
        for share in sorted({*COUNTERFACTUAL_SHARES, even_share}):
            each = [1 - share, share * len(rows.x) / len(moved)]
            weights = np.repeat(each, [len(rows.x), len(moved)])
            model = make_classifier("logistic", rows.l2, 0)
            model.fit(with_group(x, group), label, sample_weight=weights)
            scores = SklearnStudent(model).scores
            yield f"{share:.0%} counterfactual, {slopes}", partial(_logits, scores, with_group)


PEERS: dict[str, Callable[[Training], Models]] = {
    "Group dropped": drop_group,
    "Proxies dropped": drop_proxies,
    "Demographic parity": demographic_parity,
    "CorrelationRemover": correlation_remover,
    "Quantile repair": quantile_repair,
    "Residuals by group": residuals,
    "Augmentation": augmentation,
}
