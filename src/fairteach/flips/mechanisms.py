"""A column's distribution given its parents, and how its values move when they change.

A category is a choice. A number is an amount, perhaps after a choice between that, a spike such as
zero, and a missing value. Each fit also gives its penalised log-likelihood, by which models and
orders of columns are compared.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import chdtrc

from fairteach.data.columns import MIN_ROWS
from fairteach.flips.amounts import KNOT_PENALTY, Amount
from fairteach.flips.generators import ColumnValues, Floats, Marginal, RowNoise
from fairteach.flips.regression import (
    CONSTANT,
    GROUP,
    Atoms,
    ColumnBasis,
    Level,
    Parents,
    Regression,
    Regressors,
    Term,
    design,
    group_atoms,
    least_squares,
    level_codes,
)

N_SCREENED = 8  # the commonest categories, by which terms are chosen
N_RANGES = 12  # of an `Ordinal`
N_KNOTS = 32  # of a marginal
MIN_AMOUNTS = 30  # to regress
SLIGHT_DIFFERENCE = 0.02  # between the groups, as a p-value


@dataclass(frozen=True)
class Choice:
    """A multinomial logistic regression of a category on its parents."""

    logits: Regression

    @classmethod
    def fit(cls, codes: np.ndarray, n_codes: int, regressors: Regressors) -> tuple[Self, float]:
        """Fit it to categories numbered from 0, and give its penalised log-likelihood too."""
        one_hot = np.arange(n_codes)[:, None] == codes
        log_counts = np.log(one_hot.sum(axis=1, keepdims=True) + 0.01)
        regression = Regression([CONSTANT], log_counts.T)
        logits = log_counts + np.zeros(len(codes))
        for max_additions in (3, 5, 8):
            terms = _select_terms(regression.terms, regressors, one_hot, logits, max_additions)
            if set(terms) == set(regression.terms):
                break
            regression, logits = _fit_multinomial(terms, regressors.atoms, one_hot, logits)
        of_observed = _softmax(logits)[codes, np.arange(len(codes))]
        log_likelihood = np.log(of_observed + 1e-12).sum()
        return cls(regression), log_likelihood - regression.penalty(n_codes - 1)

    @property
    def parents(self) -> set[str]:
        """The columns that it depends on."""
        return self.logits.parents

    def probabilities(self, parents: Parents) -> np.ndarray:
        """Give [category, row]. None is zero."""
        return _softmax(self.logits.predict(parents.atoms)) + 1e-12

    def move(
        self, codes: np.ndarray, old: Parents, new: Parents, uniforms: np.ndarray
    ) -> np.ndarray:
        """Give the categories under `new` parents, by Gumbel-max as in the neural generator.

        The noise is drawn given the observed category. Picture a race of exponential clocks, with
        the probabilities as their rates. The observed category rang first, and the others some
        time later. Keeping that luck, rerun the race at the new rates.
        """
        observed = (codes, np.arange(len(codes)))
        delays = -np.log(uniforms)
        first_ring = delays[observed]
        delays[observed] = 0
        luck = first_ring * self.probabilities(old) + delays
        return (luck / self.probabilities(new)).argmin(axis=0)


def _softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=0))
    return odds / odds.sum(axis=0)


def _select_terms(
    terms: list[Term],
    regressors: Regressors,
    one_hot: np.ndarray,
    logits: np.ndarray,
    max_additions: int,
) -> list[Term]:
    """Choose terms in one step of iteratively reweighted least squares, with one weight a row."""
    n_codes = len(one_hot)
    probabilities = _softmax(logits)
    by_frequency = np.argsort(-one_hot.sum(axis=1), kind="stable")
    if n_codes == 2:
        screened = by_frequency[:1]
        reference = logits[by_frequency[1:]]
    else:
        screened = by_frequency[:N_SCREENED]
        reference = probabilities.mean(axis=1) @ logits

    variances = (probabilities * (1 - probabilities))[screened]
    by_row = variances.sum(axis=0)
    row_weights = (by_row / (by_row.mean() + 1e-12)).clip(0.05)
    deviations = np.sqrt(variances.mean(axis=1, keepdims=True) + 1e-4)
    residuals = (one_hot - probabilities)[screened]
    working = (logits[screened] - reference) * deviations + residuals / deviations / row_weights

    freedom = min(n_codes - 1, N_SCREENED)
    selected = regressors.select(
        terms,
        working,
        row_weights,
        freedom=freedom,
        variance=len(screened) / freedom,
        max_additions=max_additions,
    )
    return regressors.with_every_group(selected.terms)


def _fit_multinomial(
    terms: list[Term], atoms: Atoms, one_hot: np.ndarray, initial_logits: np.ndarray
) -> tuple[Regression, np.ndarray]:
    """Fit the terms by L-BFGS, and give the regression and its logits.

    The search runs in coordinates in which the Hessian is near the identity.
    """
    x = design(terms, atoms).astype(float)
    eigenvalues, eigenvectors = np.linalg.eigh(x @ x.T)
    in_span = eigenvalues > 1e-9 * eigenvalues[-1]
    whitening = (eigenvectors / np.sqrt(eigenvalues.clip(1e-12)))[:, in_span]
    x = whitening.T @ x
    n_codes, n_rows = one_hot.shape
    scales = 1 / np.sqrt(one_hot.mean(axis=1, keepdims=True) + 1e-3)
    observed = one_hot @ x.T
    ridge = 0.02 / n_rows

    def loss_and_gradient(coordinates: np.ndarray) -> tuple[float, np.ndarray]:
        weights = coordinates.reshape(n_codes, -1) * scales
        logits = weights @ x
        largest = logits.max(axis=0)
        odds = np.exp(logits - largest)
        total = odds.sum(axis=0)
        log_partition = (np.log(total) + largest).sum()
        loss = log_partition + (weights * (ridge * weights / 2 - observed)).sum()
        gradient = (odds / total) @ x.T - observed + ridge * weights
        return loss, (gradient * scales).ravel()

    start = (initial_logits - initial_logits.mean(axis=0)) @ x.T / scales
    options = {"maxiter": 40, "ftol": 0.05 / n_rows}
    best = minimize(loss_and_gradient, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    weights = best.x.reshape(n_codes, -1) * scales
    return Regression(terms, whitening @ weights.T), weights @ x


@dataclass(frozen=True)
class Ordinal:
    """A number with few values, as a choice among ranges of them.

    Unlike an `Amount`, it lets the parents change the shape, such as how many work just 40 hours.
    """

    marginal: Marginal
    edges: Floats
    """The edges of the ranges, as shares of the rows."""
    choice: Choice

    @classmethod
    def fit(
        cls, values: np.ndarray, marginal: Marginal, regressors: Regressors
    ) -> tuple[Self, float]:
        """Fit it, and give its penalised log-likelihood too."""
        # The ranges are about equally common, and a common value has one to itself.
        shares = marginal.shares
        even_shares = np.linspace(0, 1, N_RANGES + 1)
        nearest = np.abs(shares - even_shares[:, None]).argmin(axis=1)
        common = np.flatnonzero(np.diff(shares) >= 1 / N_RANGES)
        edges = shares[np.unique(np.r_[nearest, common, common + 1])]

        least_rank = marginal.rank(values, np.zeros(len(values)))
        greatest_rank = marginal.rank(values, np.ones(len(values)))
        codes = np.searchsorted(edges[1:-1], (least_rank + greatest_rank) / 2)
        choice, score = Choice.fit(codes, len(edges) - 1, regressors)
        share_of_range = (greatest_rank - least_rank) / np.diff(edges)[codes]
        score += np.log(share_of_range + 1e-14).sum()
        return cls(marginal, edges, choice), score - KNOT_PENALTY * len(shares)

    @property
    def parents(self) -> set[str]:
        """The columns that it depends on."""
        return self.choice.parents

    def move(
        self, values: np.ndarray, old: Parents, new: Parents, uniforms: np.ndarray
    ) -> np.ndarray:
        """Give the values under `new` parents. Each keeps its quantile, and a NaN draws one."""
        is_missing = np.isnan(values)
        starts = self.edges[:-1, None]
        widths = np.diff(self.edges)[:, None]

        # `passed` is [range, row]: how much of that range lies below the row's value.
        old_rank = self.marginal.rank(values, uniforms)
        passed = ((old_rank - starts) / widths).clip(0, 1)
        quantile = (passed * self.choice.probabilities(old)).sum(axis=0)
        quantile = np.where(is_missing, uniforms, quantile)

        probabilities = self.choice.probabilities(new)
        beyond_start = quantile - probabilities.cumsum(axis=0) + probabilities
        passed = (beyond_start / probabilities).clip(0, 1)
        moved = self.marginal.quantile((passed * widths).sum(axis=0))
        in_same_cell = moved == self.marginal.snap(values)
        return np.where(~is_missing & in_same_cell, values, moved)


@dataclass(frozen=True)
class Mechanism:
    """How one column comes about: a choice among its `levels` and an amount, then that amount."""

    levels: list[Level]
    choice: Choice | None
    """It is None if there is nothing to choose between."""
    amount: Amount | Ordinal | None

    @property
    def parents(self) -> set[str]:
        """The columns that it depends on."""
        parents: set[str] = set()
        if self.choice:
            parents |= self.choice.parents
        if self.amount:
            parents |= self.amount.parents
        return parents

    def move(
        self, name: str, values: np.ndarray, old: Parents, new: Parents, noise: RowNoise
    ) -> np.ndarray:
        """Give the values of the column `name` under `new` parents.

        A rare value that is neither a level nor an amount never moves.
        """
        amount_code = len(self.levels)
        old_codes = _codes(values, self.levels, has_amounts=self.amount is not None)
        new_codes = old_codes
        moved = values.copy()
        if self.choice:
            n_codes = amount_code + 1 if self.amount else amount_code
            uniforms = noise.uniforms(f"choice of {name}", n_codes)
            chosen = self.choice.move(old_codes, old, new, uniforms)
            new_codes = np.where(old_codes < 0, -1, chosen)
            has_new_level = (new_codes != old_codes) & (new_codes < amount_code)
            moved[has_new_level] = np.array(self.levels, values.dtype)[new_codes[has_new_level]]
        if self.amount:
            uniforms = noise.uniforms(f"amount of {name}")[0]
            old_amounts = np.where(old_codes == amount_code, values, np.nan)
            new_amounts = self.amount.move(old_amounts, old, new, uniforms)
            moved = np.where(new_codes == amount_code, new_amounts, moved)
        return moved


def _codes(values: np.ndarray, levels: list[Level], *, has_amounts: bool) -> np.ndarray:
    """Number the levels from 0. Amounts come after them, and a value that is neither is -1."""
    codes = level_codes(values, levels)
    if has_amounts:
        codes[(codes < 0) & ~pd.isna(values)] = len(levels)
    return codes


class MechanismForm(NamedTuple):
    """One way to model a column: its levels, and the marginal of its amounts if it has any."""

    levels: list[Level]
    marginal: Marginal | None = None


def mechanism_forms(column: ColumnBasis, values: np.ndarray) -> list[MechanismForm]:
    """List the forms to try. A spike may be a choice of its own, or a censored amount."""
    levels_only = MechanismForm(column.levels)
    if not len(column.hinges):
        return [levels_only]
    with_spike_as_level = _form_with_amounts(column.levels, values)
    spikes = [level for level in column.levels if level is not None]
    if not spikes:
        return [with_spike_as_level or levels_only]

    missing: list[Level] = [None] if None in column.levels else []
    with_spike_as_amount = _form_with_amounts(missing, values)
    if with_spike_as_amount is None:
        return [levels_only]
    marginal = with_spike_as_amount.marginal
    assert marginal is not None
    # A spike among few values, such as 40 hours, is one of them.
    is_one_of_few = len(marginal.listed) > 0 and spikes[0] not in (marginal.low, marginal.high)
    if with_spike_as_level is None or is_one_of_few:
        return [with_spike_as_amount]
    return [with_spike_as_level, with_spike_as_amount]


def _form_with_amounts(levels: list[Level], values: np.ndarray) -> MechanismForm | None:
    """Take all values but the levels as amounts, unless those are too few to regress."""
    amounts = values[_codes(values, levels, has_amounts=True) == len(levels)]
    if len(amounts) < MIN_AMOUNTS:
        return None
    return MechanismForm(levels, Marginal.fit(amounts, N_KNOTS))


def fit_mechanism(
    form: MechanismForm,
    values: np.ndarray,
    regressors: Regressors,
    group: np.ndarray,
    *,
    try_ordinal: bool,
) -> tuple[Mechanism, float]:
    """Fit a column's mechanism, and give its penalised log-likelihood too.

    Parameters
    ----------
    form : MechanismForm
        Which values are levels, and whether the rest are amounts.
    values : numpy.ndarray
        The column.
    regressors : Regressors
        The atoms of its possible parents, for the same rows.
    group : numpy.ndarray
        The code of each row's group.
    try_ordinal : bool
        Whether to try an `Ordinal` beside an `Amount`, which is slow.
    """
    levels, marginal = form
    codes = _codes(values, levels, has_amounts=marginal is not None)
    n_codes = len(levels) + 1 if marginal else len(levels)
    has_code = codes >= 0
    choice = None
    score = 0.0
    if n_codes > 1 and has_code.any():
        choice, score = Choice.fit(codes[has_code], n_codes, regressors.of_rows(has_code))

    is_amount = codes == len(levels)
    if marginal is None or is_amount.sum() < MIN_ROWS:
        return Mechanism(levels, choice, None), score
    amounts = values[is_amount]
    regressors = regressors.of_rows(is_amount)
    amount: Amount | Ordinal
    amount, amount_score = Amount.fit(amounts, marginal, regressors, group[is_amount])
    if try_ordinal and len(marginal.listed) > 2:
        ordinal, ordinal_score = Ordinal.fit(amounts, marginal, regressors)
        if ordinal_score > amount_score:
            return Mechanism(levels, choice, ordinal), score + ordinal_score
    return Mechanism(levels, choice, amount), score + amount_score


class MechanismFitter:
    """Fits mechanisms on at most `n_rows` of the rows."""

    def __init__(
        self,
        columns: dict[str, ColumnBasis],
        forms: dict[str, list[MechanismForm]],
        values: ColumnValues,
        group: np.ndarray,
        n_rows: int,
    ) -> None:
        # The groups take turns, so that a small one is used whole.
        turn = pd.Series(group).groupby(group).cumcount().to_numpy()
        sample = np.argsort(turn, kind="stable")[:n_rows]
        self.n_rows = len(sample)
        self.forms = forms
        self.values = {name: column[sample] for name, column in values.items()}
        self.group = group[sample]

        n_groups = group.max() + 1
        n_leading_groups = 1 if n_groups == 2 else min(n_groups, 6)
        atoms = {GROUP: group_atoms(self.group, n_groups)}
        leading = [(GROUP, index) for index in range(n_leading_groups)]
        for name, column in columns.items():
            atoms[name] = column.atoms(self.values[name])
            leading += [(name, index) for index in range(column.n_leading)]
        self.regressors = Regressors(atoms, leading)

    def fit(
        self,
        name: str,
        parents: Iterable[str],
        *,
        try_ordinal: bool = False,
        keeps_group: bool = False,
    ) -> tuple[Mechanism, float]:
        """Give a column's best mechanism on these possible parents, and its score."""
        values = self.values[name]
        regressors = replace(self.regressors.of_columns(parents), keeps_group=keeps_group)
        fits = [
            fit_mechanism(form, values, regressors, self.group, try_ordinal=try_ordinal)
            for form in self.forms[name]
        ]
        return max(fits, key=lambda fit: fit[1])

    def needs_group(self, name: str, parents: Iterable[str]) -> bool:
        """Say whether a column depends on the group, given these others."""
        mechanism, _ = self.fit(name, parents)
        return GROUP in mechanism.parents

    def group_p_value(self, name: str, parents: Iterable[str]) -> float:
        """Test whether the group shifts a column's mean, in a linear regression on these others."""
        atoms = self.regressors.of_columns(parents)
        others: list[Term] = [(atom,) for atom in atoms.leading if atom[0] != GROUP]
        groups: list[Term] = [((GROUP, code),) for code in range(1, atoms.n_groups)]
        y = self.regressors.atoms[name][:1]

        def squared_error(terms: list[Term]) -> float:
            x = design([CONSTANT, *terms], atoms.atoms)
            residuals = y - least_squares(x, y, np.ones(self.n_rows)).T @ x
            return float(np.square(residuals).sum()) + 1e-9

        statistic = self.n_rows * np.log(squared_error(others) / squared_error([*others, *groups]))
        return float(chdtrc(len(groups), max(statistic, 0)))

    def fit_in_order(
        self, names: list[str], first: list[str], *, always_group: bool = False
    ) -> dict[str, Mechanism]:
        """Fit each column given `first` and those before it. Keep those that the group reaches.

        To miss a difference between groups hides flips, so a slight one gets its intercepts too.
        """
        mechanisms: dict[str, Mechanism] = {}
        for place, name in enumerate(names):
            parents = [*first, *names[:place]]
            keeps_group = always_group or self.group_p_value(name, parents) < SLIGHT_DIFFERENCE
            mechanism, _ = self.fit(name, parents, try_ordinal=True, keeps_group=keeps_group)
            if mechanism.parents & {GROUP, *mechanisms}:
                mechanisms[name] = mechanism
        return mechanisms
