"""One fit of many classes or of a number: from features, labels and groups to a model."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fairteach.data.columns import MIN_ROWS, Columns, FeatureEncoder, Numbers
from fairteach.data.frames import Kind
from fairteach.data.selection import UNKNOWN, constrained
from fairteach.data.table import Table
from fairteach.errors import InputError
from fairteach.fit import cautions
from fairteach.fit.constraints import SAFETY_MARGIN
from fairteach.fit.dual import DualSearch
from fairteach.fit.estimates import Target, on_outputs
from fairteach.fit.fitting import Suits, TrainingSet
from fairteach.fit.model import Model
from fairteach.fit.priced import PricedRule
from fairteach.fit.settings import Goal
from fairteach.fit.students import SklearnStudent, Student
from fairteach.fit.terms import Tallies, Terms
from fairteach.metrics.kinds import ManyClasses, Number
from fairteach.metrics.sampling import Sampling

N_VALUES = 32  # that a number is chosen from
TAIL = 0.005  # the share of the estimates that lies beyond those at each end
LLOYD_STEPS = 20


class DualFit:
    """A model of many classes or of a number, with those to compare it with.

    It takes the arguments of `fit_model` that apply, and has what `teach` reads of a `Fit`.
    `scores` names the features that hold the outputs of a model of the user's. With no `group`,
    the student is fitted and not taught.
    """

    suits: Suits = "none"
    mix = None
    order: Sequence[str] = ()

    def __init__(
        self,
        features: pd.DataFrame,
        label: pd.Series,
        group: pd.Series | None,
        goal: Goal,
        *,
        label_kind: ManyClasses | Number,
        student: Student,
        sees_group: bool,
        min_group: int,
        kinds: Mapping[str, Kind],
        sampling: Sampling,
        scores: Sequence[str] = (),
        groups: Collection[str] | None = None,
        safety_margin: float = SAFETY_MARGIN,
    ) -> None:
        self.objective = goal.objective
        self.warnings: list[str] = []
        self._safety_margin = safety_margin
        self._sampling = sampling
        names: list[str] = []
        if group is None:
            group = pd.Series("", label.index)
        else:
            eligible = group if groups is None else group.where(group.isin(groups), UNKNOWN)
            names, self.warnings = constrained(None, eligible, min_group)
        if features.columns.empty:
            raise InputError("No column is left to learn from, besides those that hold the group.")
        columns = Columns.fit(features, kinds, first=dict.fromkeys(scores, Numbers(0.0, None)))
        if not scores:  # such a model reads any column
            self.warnings += cautions.left_out(columns)

        for position, name in enumerate(label_kind.classes):
            if not (label == position).any():
                self.warnings.append(f"No training row has `{name}`, so it is never predicted.")

        names = sorted(names, key=str.casefold)
        self._codes = pd.Index(names).get_indexer(pd.Index(group))
        self._features = columns.apply(features)
        self._people = pd.DataFrame({"label": label, "group": group})
        everybody = Table(self._features, np.zeros(len(label), int), self._codes, tuple(names))
        encoder = FeatureEncoder.fit(everybody, sees_group=sees_group and bool(names))
        cautions.require_within_limits(everybody, encoder, "direct")
        self.rows = everybody.take(self._codes >= 0)
        self.terms = Terms(goal, names, label_kind)
        with threadpool_limits(1):  # the order of a sum, and so a result, depends on the threads
            self._plain_rule = self._estimate(encoder, None if scores else student)
        self.plain = Model(columns, encoder, self._plain_rule, kind=label_kind).knowing(group)
        self._rules: dict[float, PricedRule] = {}
        self.model = self.at(goal.max_gap)
        if names:
            self.warnings += self._shortcomings()

    def at(self, max_gap: float) -> Model:
        """Teach at another tolerance."""
        model = replace(self.plain, student=self._rule(max_gap))
        if isinstance(model.kind, Number):  # `predict` watches the shares above the quartiles
            quartiles = np.quantile(self._predictions(max_gap), [0.25, 0.5, 0.75])
            rounded = {float(f"{value:.6g}") for value in quartiles}
            model = replace(model, kind=Number(tuple(sorted(rounded))))
        return model

    def unlimited(self) -> Model:
        """Give the model with no limit on the groups."""
        return self.plain

    def with_fewer_limits(self) -> dict[str, Model]:
        """Give no model, since the tolerance is the only limit."""
        return {}

    def tally(self, max_gap: float | None = None) -> Tallies:
        """Count the predictions on the training rows, at the goal's tolerance or at another."""
        predictions = self._predictions(self.terms.goal.max_gap if max_gap is None else max_gap)
        return self.terms.tallies(self._people, predictions, self._sampling)

    def training_set(self) -> TrainingSet:
        """Give the rows as the student saw them. No weights teach its prices."""
        about = self._people.assign(
            row=self._people.index,
            label=self.terms.kind.named(self._people["label"].to_numpy()),
            counterfactual=0,
            weight=1.0,
        )
        about = about[["row", "group", "label", "counterfactual", "weight"]]
        return TrainingSet(self._features.reset_index(drop=True), about.reset_index(drop=True))

    def _estimate(self, encoder: FeatureEncoder, student: Student | None) -> PricedRule:
        """Fit the estimates, and give the rule that has no prices."""
        n_groups = len(encoder.groups)
        n_classes = len(self.terms.kind.classes)
        x = encoder.matrix(self._features, self._codes)
        target = Target(x, self._people["label"].to_numpy(), n_classes, self._sampling)
        base = None
        outputs = np.empty((len(x), 0))
        if isinstance(student, SklearnStudent):
            base, outputs = target.by_student(student)
        head, self._estimates = on_outputs(target, outputs, is_judged=n_groups > 0)

        known = self._codes >= 0
        guess = np.empty(0)
        guessed = None
        if n_groups and not encoder.sees_group:
            of_group = replace(target, label=self._codes, n_classes=n_groups).take(known)
            guessed = np.zeros((len(x), n_groups))
            guess, guessed[known] = on_outputs(of_group, outputs[known], is_judged=True)
        prices = np.zeros((2, n_groups, n_classes))
        rule = PricedRule(head, self._weights(target), prices, np.empty(0), guess, base)
        self._membership = rule.membership(x, guessed)
        return rule

    def _weights(self, target: Target) -> np.ndarray:
        """Scale the costs so that those of a constant prediction are about 1."""
        if not target.n_classes:
            return np.array([1 / (_without_tails(self._estimates[:, 0]).var() or 1)])
        if self.objective == "error":
            return np.ones(target.n_classes)
        sizes = np.bincount(target.label, target.sampling.weight, target.n_classes)
        return np.divide(sizes[sizes > 0].mean(), sizes, np.zeros(len(sizes)), where=sizes > 0)

    def _rule(self, max_gap: float) -> PricedRule:
        if max_gap >= 1 or not self.terms.constrained:
            return self._plain_rule
        if max_gap not in self._rules:
            with threadpool_limits(1):
                self._rules[max_gap] = self._search_at(max_gap)
        return self._rules[max_gap]

    def _search_at(self, max_gap: float) -> PricedRule:
        plain = self._plain_rule
        if not plain.has_classes:
            # Rounding to a few values costs a little, so a fair estimate is left as it is.
            rates = self.terms.rates(self.tally(1.0))
            bound = rates.differences(self._safety_margin).high.max()
            if bound <= max_gap or len(self._values) < 2:
                return plain
        prices = self._search.solve(max_gap, self._safety_margin)
        return replace(plain, values=self._values, prices=prices)

    @cached_property
    def _values(self) -> np.ndarray:
        """The numbers to choose from: quantiles of the estimates, moved by Lloyd's algorithm."""
        if self._plain_rule.has_classes:
            return np.empty(0)
        estimates = _without_tails(self._estimates[:, 0])
        ends = [estimates.min(), estimates.max()]
        values = np.unique(np.quantile(estimates, np.linspace(0, 1, N_VALUES)))
        for _ in range(LLOYD_STEPS):
            nearest = np.searchsorted((values[1:] + values[:-1]) / 2, estimates)
            sizes = np.bincount(nearest)
            is_shared = sizes >= MIN_ROWS  # or the stored value would be one person's
            means = np.bincount(nearest, estimates)[is_shared] / sizes[is_shared]
            values = np.union1d(means[1:-1], ends)
        return values

    @cached_property
    def _search(self) -> DualSearch:
        known = self._codes >= 0
        rule = replace(self._plain_rule, values=self._values)
        rows = rule.choices(self._estimates[known], self._membership[known])
        is_class = rows.chances
        if rule.has_classes:
            is_class = self.terms.kind.outcomes(self._people["label"].to_numpy()[known]) * 1.0
        group = self._codes[known]
        sampling = self._sampling.take(known)
        steps = None if rule.has_classes else np.diff(rule.values) * np.sqrt(rule.weights)
        return DualSearch(rows, is_class, group, self.terms.compared, steps, sampling)

    def _predictions(self, max_gap: float) -> np.ndarray:
        scores = self._rule(max_gap).scores_of(self._estimates, self._membership)
        return self.terms.kind.decide_scores(scores)

    def _shortcomings(self) -> list[str]:
        tally = self.tally()
        goal = self.terms.goal
        reached = self.terms.gap(tally).value
        warnings = []
        if reached > goal.max_gap:
            warnings.append(
                f"The tolerance of {goal.max_gap:g} {cautions.MISSED}. This is the best model "
                f"found, with a gap of {reached:.3f} there. Rates of few rows are not chased, and "
                "rows that the model cannot tell apart get the same prediction."
            )
        if tally.nearly_constant:
            warnings.append(
                "The model is nearly constant. Such a model has little gap and little use. Try a "
                "larger max_gap, or columns that predict the label better."
            )
        return warnings


def _without_tails(estimates: np.ndarray) -> np.ndarray:
    """Clip the extreme estimates, at bounds that are each the mean of a few rows."""
    ordered = np.sort(estimates)
    beyond = max(int(TAIL * len(ordered)), min(MIN_ROWS, len(ordered) // 10))
    low, high = (each[beyond:][:MIN_ROWS].mean() for each in (ordered, ordered[::-1]))
    return estimates.clip(low, high)
