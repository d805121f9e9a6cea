"""Teaching with counterfactual pairs: the most accurate rule under which few decisions flip.

That is the paper's Eq. 3 as a constraint. A pair is a training row and the same person in another
group, as the sequential generator has her. The teacher is the direct one, but for three things:

1. each group has its own slopes, since a column may mean something else in each,
2. the search starts from a logistic regression that is penalised for scoring a pair unequally, and
3. it has one more constraint, on the smoothed share of pairs that flip (`FlipLimit`).

The rule reads a row alone, so prediction needs no generator.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from fairteach.fit.basis import is_wide
from fairteach.fit.constraints import EncodedRows, FlipLimit, Pairs
from fairteach.fit.direct import DirectTeacher, Rule
from fairteach.fit.model import Model
from fairteach.fit.rule import RuleSearch, at_budget
from fairteach.fit.settings import L2, Goal
from fairteach.fit.students import ByGroup, logits
from fairteach.flips.sequential import SEARCH_FITS, SequentialGenerator
from fairteach.flips.versions import People, fit_generator, moved_people

DRAWS = 3  # of the generator's noise, for each row and other group
MAX_PAIRS = 40_000
GENERATOR_ROWS = 10_000  # of each group
FITS_FOR_A_COLUMN = 8  # in the search for the columns' order
MAX_OWN_SLOPES = 400  # over all groups. With more, the groups share theirs.
SLOPE_RIDGE = 10.0  # at the start, on how far a group's slopes are from the others'
PAIR_PENALTIES = (0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
START_SLACK = 1.5  # times the limit, that the start may flip
START_ROWS = 10_000
NEWTON_STEPS = 20


class UserScores(NamedTuple):
    """How a student that reads the user's own cells scores a counterfactual."""

    cells: pd.DataFrame
    """The training rows, as it reads them."""
    group_values: pd.DataFrame
    """Those of their columns that give the group, in a form that sorts."""
    score: Callable[[pd.DataFrame], np.ndarray]
    """Scores such rows, each by a fit that has not seen the training row of its index."""


def encoded_pairs(
    model: Model, people: People, fixed: Sequence[str], user: UserScores | None, seed: int
) -> tuple[Pairs, list[str]]:
    """Make counterfactuals of the training rows, and encode them as the untrained model does.

    It also gives the columns that moved, in their order.
    """
    given = model.given
    if user and given:  # its student may read a column that ours leaves out
        features = people.features.drop(columns=given.column)
        people = People(user.cells, features, people.group, user.group_values, people.kinds)
    else:
        people = replace(people, features=people.features[list(model.columns.used)])
    people_in_groups = people.among(model.groups)
    generator = _fit_generator(people_in_groups, model.groups, fixed, seed)
    n_rows = MAX_PAIRS // (len(model.groups) - 1)
    paired = people_in_groups.sample(n_rows, seed)
    n_draws = min(n_rows // len(paired.group), DRAWS)
    moved = moved_people(paired, generator, [seed + draw for draw in range(n_draws)])

    features = moved.features.reset_index(drop=True)
    if user and given:
        features[given.column] = user.score(moved.cells)
    pairs = Pairs(
        row=people.group.index.get_indexer(moved.group.index),
        x=model.matrix(features, moved.group),
        group=pd.Index(model.groups).get_indexer(pd.Index(moved.group)),
    )
    return pairs, generator.parts(*generator.mechanisms)


def _fit_generator(
    people: People, groups: list[str], fixed: Sequence[str], seed: int
) -> SequentialGenerator:
    fixed = [name for name in fixed if name in people.features]
    turn = people.group.sample(frac=1, random_state=seed).groupby(people.group).cumcount()
    learnt_from = people.take((turn[people.group.index] < GENERATOR_ROWS).to_numpy())
    max_fits = min(FITS_FOR_A_COLUMN * people.features.shape[1], SEARCH_FITS)
    return fit_generator(learnt_from, fixed, groups=groups, max_fits=max_fits)


class _Columns(NamedTuple):
    """The rows and the pairs in the columns of the search, and the plain rule in those."""

    rows: EncodedRows
    pairs: Pairs
    plain: np.ndarray


class PairTeacher(DirectTeacher):
    """A direct teacher that also takes a goal's `max_flips`. It needs `pairs`."""

    def meet(self, goal: Goal) -> Rule:
        """Return the best rule for a goal that differs from the teacher's only in its limits."""
        ordinary = super().meet(goal)
        if goal.max_flips is None:
            return ordinary
        assert self.basis.pairs is not None
        limit = FlipLimit(self.basis.pairs, goal.max_flips, self.safety_margin, self.rows.sampling)
        flips = limit.share(ordinary.parameters, ordinary.logits)
        if flips <= limit.allowed:
            return replace(ordinary, flips=flips)

        rows, pairs, _ = self._own_slopes
        limit = FlipLimit(pairs, goal.max_flips, self.safety_margin, rows.sampling)
        search = self._pair_search.restarted(self._start_within(limit))
        rule = search.solve(goal, self.regime, self.safety_margin, limit)
        student = self.basis.student(rule) if rows is self.rows else self._by_group(rule)
        taught = Rule.of(student, rule, rows)
        return replace(taught, flips=limit.share(rule, taught.logits))

    def unlimited(self, taught: Rule) -> Rule:
        """Return what the search that found a rule finds with no limit on the groups."""
        if not isinstance(taught.student, ByGroup):
            return super().unlimited(taught)
        rule = self._pair_search.solve(self.goal.without_limits(), self.regime, self.safety_margin)
        return Rule.of(self._by_group(rule), rule, self._own_slopes.rows)

    @cached_property
    def _own_slopes(self) -> _Columns:
        """Each column once for each group, unless that is hidden, or they would be too many."""
        rows = self.rows
        pairs = self.basis.pairs
        assert pairs is not None
        _, start = self._operating_point
        n_groups = rows.n_groups
        n_slopes = (rows.x.shape[1] - n_groups) * n_groups
        if not rows.shows_group or n_slopes > MAX_OWN_SLOPES or is_wide(rows):
            return _Columns(rows, pairs, start)
        slopes, offsets = np.split(start, [-1 - n_groups])
        return _Columns(
            replace(rows, x=_for_each_group(rows.x, n_groups)),
            pairs._replace(x=_for_each_group(pairs.x, n_groups)),
            np.concatenate([np.tile(slopes, n_groups), offsets]),
        )

    @cached_property
    def _pair_search(self) -> RuleSearch:
        rows, _, plain = self._own_slopes
        costs, _ = self._operating_point
        return RuleSearch(rows, costs, plain)

    @cached_property
    def _starts(self) -> list[np.ndarray]:
        """The penalised logistic regressions, from the weakest penalty."""
        rows, pairs, plain = self._own_slopes
        costs, _ = self._operating_point
        ridge = L2 * np.eye(len(plain))
        if rows is not self.rows:
            n_slopes = len(plain) - 1 - rows.n_groups
            spread = np.eye(rows.n_groups) - 1 / rows.n_groups
            ridge[:n_slopes, :n_slopes] += SLOPE_RIDGE * np.kron(
                spread, np.eye(n_slopes // rows.n_groups)
            )
        return list(_penalised_fits(rows, pairs, costs, ridge, plain))

    def _start_within(self, limit: FlipLimit) -> np.ndarray:
        """Take the first start that is near the limit or, if none is, the last."""
        x = self._own_slopes.rows.x
        for unshifted in self._starts:
            start = at_budget(
                unshifted, logits(unshifted, x), self.goal.flag_rate, self.rows.sampling.weight
            )
            if limit.share(start, logits(start, x)) <= START_SLACK * limit.allowed:
                break
        return start

    def _by_group(self, rule: np.ndarray) -> ByGroup:
        n_groups = self.rows.n_groups
        slopes, offsets, bias = np.split(rule, [-1 - n_groups, -1])
        parameters = np.column_stack([slopes.reshape(n_groups, -1), offsets + bias])
        return ByGroup(parameters, self.basis.base)


def _for_each_group(x: np.ndarray, n_groups: int) -> np.ndarray:
    """Multiply the columns by each group's indicator. Those are the last columns, and stay so."""
    columns, indicators = np.split(x.astype(np.float32), [-n_groups], axis=1)
    products = [columns * indicator[:, None] for indicator in indicators.T]
    return np.hstack([*products, indicators])


def _penalised_fits(
    rows: EncodedRows, pairs: Pairs, costs: np.ndarray, ridge: np.ndarray, rule: np.ndarray
) -> Iterator[np.ndarray]:
    """For each penalty λ, minimise the mean log loss + λ mean (z - z')² by Newton's method.

    z and z' are the logits of a pair. `ridge` is a quadratic penalty against the summed loss.
    """
    differences = np.pad(rows.x[pairs.row] - pairs.x, [(0, 0), (0, 1)])
    spread = (differences.T @ differences).astype(float) / len(differences)
    sample = rows.take(np.random.default_rng(0).permutation(len(rows))[:START_ROWS])
    x = np.pad(sample.x, [(0, 0), (0, 1)], constant_values=1).astype(float)
    weights = costs[sample.label] * sample.weight
    weights /= weights.sum()

    def loss(rule: np.ndarray, quadratic: np.ndarray) -> float:
        z = x @ rule
        return weights @ (np.logaddexp(0, z) - sample.label * z) + rule @ quadratic @ rule / 2

    for penalty in PAIR_PENALTIES:
        quadratic = 2 * penalty * spread + ridge / len(sample)
        for _ in range(NEWTON_STEPS):
            probability = expit(x @ rule)
            gradient = (weights * (probability - sample.label)) @ x + quadratic @ rule
            scaled = x * np.sqrt(weights * probability * (1 - probability))[:, None]
            step = np.linalg.solve(scaled.T @ scaled + quadratic, gradient)
            if gradient @ step < 1e-6:
                break
            before = loss(rule, quadratic)
            while loss(rule - step, quadratic) > before:
                step /= 2
            rule = rule - step
        yield rule
