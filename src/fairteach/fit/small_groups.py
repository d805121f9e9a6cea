"""One more step for small groups, which the search leaves at the edge of their noise.

The search does not chase a rate that rests on few rows, since that would spoil the whole rule. But
if the plain model plainly treats the groups unequally, the edge where it stops is the unfair one.
This step takes the noise out of those rates instead, and then moves only the small groups:

1. A small group's labels are mixed with the probabilities of a smooth model of that group.
2. A sigmoid in place of the cut-off counts the rows near it in part.
3. The offsets minimise the expected error plus the squared excess over the limits, with no floor.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, ndtri

from fairteach.fit.constraints import PENALTY, SMALL_GROUP, EncodedRows, constraints
from fairteach.fit.rule import RuleSearch, at_budget
from fairteach.fit.settings import Goal
from fairteach.fit.students import logits
from fairteach.metrics.intervals import ALPHA

SLOPE_SPREAD = 0.2  # the prior's deviation of a group's slope, as a share of the common slope
WIDTH = 0.3  # of the sigmoid, in standard deviations of the logit within cells


def mend_small_groups(
    search: RuleSearch, rule: np.ndarray, goal: Goal, safety_margin: float
) -> np.ndarray:
    """Return the rule with new offsets for the small groups, or as it is if there is no call."""
    rows = search.rows
    effective_sizes = (search.sizes / search.design_effects[:, :2])[:-1]
    trust = effective_sizes.min(1) / SMALL_GROUP
    # One group always stays, or all would drift to where nobody is flagged and no rate differs.
    small = np.setdiff1d(np.flatnonzero(trust < 1), trust.argmax())
    if not len(small) or not (goal.limits_gap or goal.min_ratio):
        return rule
    plain_logits = logits(search.start, rows.x)
    if not _treats_groups_unequally(rows, plain_logits, effective_sizes):
        return rule

    # Each row belongs in part to each label's cell of its group.
    label = _softened_labels(rows, plain_logits, trust)
    membership = np.column_stack([1 - label, label]) * rows.weight[:, None]
    cell = rows.group_or_rest[:, None] * 2 + np.arange(2)
    totals = np.bincount(cell.ravel(), membership.ravel(), search.sizes.size)
    shares = membership / totals[cell].clip(1e-9)

    def rates_of(flags: np.ndarray) -> np.ndarray:
        by_cell = np.bincount(cell.ravel(), (shares * flags[:, None]).ravel(), len(totals))
        return by_cell.reshape(-1, 2)

    start = logits(rule, rows.x)
    width = WIDTH * _spread_within_cells(start, rows)
    rates = rates_of(expit(start / width))
    limits = constraints(
        goal, search.sizes, rates, safety_margin, rows.kind, search.design_effects, floor=False
    )
    if limits.excess(rates).max() <= 0:
        return rule
    directions = _offset_directions(rows, small)
    shifts = logits(directions, rows.x)
    row_costs = search.row_costs["expected"]

    def loss(offsets: np.ndarray) -> tuple[float, np.ndarray]:
        flags = expit(start / width + shifts @ offsets)
        excess = limits.excess(rates_of(flags)).clip(0)
        cell_costs = PENALTY * excess @ limits.matrix
        costs = row_costs + (cell_costs[cell] * shares).sum(1)
        value = row_costs @ flags + PENALTY * excess @ excess / 2
        return value, (costs * flags * (1 - flags)) @ shifts

    offsets = minimize(loss, np.zeros(len(small)), method="L-BFGS-B", jac=True).x
    mended = rule + directions @ offsets * width
    return at_budget(mended, logits(mended, rows.x), goal.flag_rate, rows.sampling.weight)


def _treats_groups_unequally(
    rows: EncodedRows, plain_logits: np.ndarray, effective_sizes: np.ndarray
) -> bool:
    """Test whether any cell's rate differs from its label's pooled one, at Bonferroni's level."""
    counts = rows.counts(plain_logits)[:-1]
    rates = counts[..., 1] / counts.sum(2)
    pooled = np.average(rates, axis=0, weights=effective_sizes)
    variance = pooled * (1 - pooled) * (1 / effective_sizes - 1 / effective_sizes.sum(0))
    z = -ndtri(ALPHA / 2 / rates.size)
    return bool((np.abs(rates - pooled) > z * np.sqrt(variance)).any())


def _softened_labels(rows: EncodedRows, plain_logits: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Mix each small group's labels with its own logistic regression on the plain logit."""
    x = np.column_stack([plain_logits, np.ones(len(rows))])
    weight = rows.weight
    common = _logistic_fit(x, rows.label, weight, np.array([1.0, 0.0]), np.full(2, 1e-3))
    precision = np.array([1 / (SLOPE_SPREAD * common[0]) ** 2, 1e-3])
    label = rows.label.astype(float)
    for group in np.flatnonzero(trust < 1):
        members = rows.group == group
        own = _logistic_fit(x[members], label[members], weight[members], common, precision)
        label[members] += (1 - trust[group]) * (expit(x[members] @ own) - label[members])
    return label


def _logistic_fit(
    x: np.ndarray, label: np.ndarray, weight: np.ndarray, prior: np.ndarray, precision: np.ndarray
) -> np.ndarray:
    """Find the posterior's mode under an independent normal prior."""

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        z = x @ parameters
        distance = parameters - prior
        value = weight @ (np.logaddexp(0, z) - label * z) + precision @ distance**2 / 2
        return value, (weight * (expit(z) - label)) @ x + precision * distance

    return minimize(loss, prior, method="L-BFGS-B", jac=True).x


def _spread_within_cells(row_logits: np.ndarray, rows: EncodedRows) -> float:
    cell = rows.cell
    means = np.bincount(cell, row_logits) / np.bincount(cell).clip(1)
    return max(float(np.std(row_logits - means[cell])), 1e-6)


def _offset_directions(rows: EncodedRows, small: np.ndarray) -> np.ndarray:
    """Give, by [parameter, small group], the change in a rule that moves that group.

    That is its indicator's weight. If the group is hidden, it is a linear guess at the indicator,
    which is 0 on average for everybody else and 1 for the group.
    """
    n_parameters = rows.x.shape[1] + 1
    if rows.shows_group:
        return np.eye(n_parameters)[:, n_parameters - 1 - rows.n_groups + small]
    is_member = rows.group_indicators[:, small]
    centred = rows.x - rows.x.mean(0)
    ridge = rows.x.shape[1] * np.eye(rows.x.shape[1])
    weights = np.linalg.solve(centred.T @ centred + ridge, centred.T @ is_member)
    guesses = rows.x @ weights
    of_others = np.average(guesses, axis=0, weights=~is_member)
    of_members = np.average(guesses, axis=0, weights=is_member)
    return np.vstack([weights, -of_others]) / (of_members - of_others).clip(1e-9)
