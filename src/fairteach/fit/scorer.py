"""A scorer for scikit-learn's searches, which ranks a miss of the tolerance last."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.metrics import accuracy_score, balanced_accuracy_score, r2_score
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest

from fairteach.data.frames import as_column, as_frame
from fairteach.data.schema import Schema, table_of
from fairteach.errors import InputError
from fairteach.fit.classifier import GFTClassifier
from fairteach.fit.estimator import TaughtEstimator
from fairteach.fit.options import EstimatorOptions, RegressorOptions, listed
from fairteach.fit.regressor import GFTRegressor
from fairteach.fit.settings import Goal, ObjectiveName
from fairteach.metrics import inputs
from fairteach.metrics.audit import audit
from fairteach.metrics.criteria import CriterionName, Task, criterion_named
from fairteach.metrics.gaps import ROUNDING, GroupRates, confusion_rates
from fairteach.metrics.intervals import ALPHA
from fairteach.metrics.labels import TwoClasses

SURE_MISS = 2.0
"""What a demonstrated miss costs. It puts the score under that of any other model."""


def make_scorer(
    *,
    max_gap: float | None = None,
    group_columns: Any = None,
    criterion: CriterionName | None = None,
    objective: ObjectiveName | None = None,
    cost_ratio: float | None = None,
    min_ratio: float | None = None,
    pos_label: Any = None,
) -> "Scorer":
    """Make a `scoring` for `GridSearchCV`: accuracy, with a miss of the tolerance ranked last.

    The parameters are those of `GFTClassifier`. One that is left out is taken from the
    `GFTClassifier` that is scored, which may end a `Pipeline`. For any other classifier, it has
    its default. Give here whatever the grid varies, so that one standard judges every candidate.
    A regressor is scored by its R², from 0 up, in the place of accuracy.

    Parameters
    ----------
    max_gap : float, optional
        The tolerance.
    group_columns : str, int or list of those, optional
        The columns that hold the group, in the X that the search is given. If X has none, turn on
        scikit-learn's metadata routing, and pass `sensitive_features` to the search's `fit`. The
        scorer asks for that and for `sample_weight`.
    criterion : {"equalized_odds", "equal_opportunity", "demographic_parity"}, optional
        Which rates must be alike.
    objective : {"error", "balanced_error"}, optional
        The score is 1 minus this.
    cost_ratio : float, optional
        What a miss costs, where a false alarm costs 1.
    min_ratio : float, optional
        The least ratio of two groups' shares of `pos_label`.
    pos_label : label, optional
        The favourable outcome.

    Returns
    -------
    callable
        `scorer(estimator, X, y, sensitive_features=None, sample_weight=None)`. Higher is better.

    Notes
    -----
    A fold is a small sample, in which a fair model shows some gap too. So the score is::

        1 - error - excess - (2 if the fold demonstrates a miss, with 95 % confidence)

    The excess is how far the gap is above the tolerance, less what the fold's noise usually adds.
    It orders the misses, and tells against a model that small folds cannot convict.

    A rate is compared among the groups that have it in the fold. If no two do, the score is NaN.
    `flag_rate` and `max_flips` are not judged. The best score is no proof that the tolerance
    holds: audit the chosen model on new rows.

    Examples
    --------
    >>> from sklearn.model_selection import GridSearchCV
    >>> from fairteach import GFTClassifier, make_scorer
    >>> from fairteach.data.simulate import simulate
    >>> X = simulate(3000, seed=0)
    >>> y = X.pop("hired")
    >>> model = GFTClassifier(group_columns="team", random_state=0)
    >>> scoring = make_scorer(max_gap=0.05)
    >>> GridSearchCV(model, {"max_gap": [0.05, 1]}, scoring=scoring, cv=2).fit(X, y).best_params_
    {'max_gap': 0.05}
    """
    parameters = {
        "max_gap": max_gap,
        "group_columns": group_columns,
        "criterion": criterion,
        "objective": objective,
        "cost_ratio": cost_ratio,
        "min_ratio": min_ratio,
        "pos_label": pos_label,
    }
    return Scorer({name: value for name, value in parameters.items() if value is not None})


make_scorer.__module__ = "fairteach"  # a pickled search names it, so it must not name this file


class Scorer:
    """What `make_scorer` returns."""

    def __init__(self, parameters: dict[str, Any]) -> None:
        self.parameters = parameters
        self._options(GFTClassifier())  # a search would turn a later refusal into scores of NaN
        self._first_standard: dict[str, Any] = {}

    def __call__(
        self,
        estimator: Any,
        X: Any,
        y: Any,
        sensitive_features: Any = None,
        sample_weight: Any = None,
    ) -> float:
        """Score a fitted classifier on some rows."""
        taught, transformers = _taught_part(estimator)
        if sensitive_features is None:
            sensitive_features = self._group_in(X, taught, transformers)
        task = _task_of(estimator)
        if task != "binary":
            options = self._options_of_task(taught, task)
            self._warn_if_standard_changes(options.goal)
            return _score_of_others(
                options.goal, estimator, X, y, sensitive_features, sample_weight
            )
        options = self._options(GFTClassifier() if taught is None else taught)
        goal = options.goal
        kind = options.label_kind(np.asarray(estimator.classes_))
        objective = goal.objective
        if taught is not None and options.chooses_objective:
            objective = taught.objective_
        self._warn_if_standard_changes(goal)

        sums, squares = _sums(kind, y, estimator.predict(X), sensitive_features, sample_weight)
        flagged_is_one = sums if kind.flagged == 1 else sums[:, ::-1, ::-1]
        error = float(kind.loss(flagged_is_one, objective, goal.cost_ratio))
        if kind.favourable == 0:
            sums = sums[:, ::-1, ::-1]
            squares = squares[:, ::-1, ::-1]
        rates = confusion_rates(sums, squares, draws=1, rng=np.random.default_rng(0))
        return 1 - error - _penalty(rates, goal)

    def get_metadata_routing(self) -> MetadataRequest:
        """Ask a search for each fold's groups and weights."""
        request = MetadataRequest(owner="make_scorer")
        request.score.add_request(param="sensitive_features", alias=True)
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """Answer a search with several scorers, which asks this where routing is off."""
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(make_scorer, **self.parameters), ()

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.parameters.items())
        return f"make_scorer({arguments})"

    def _options(self, model: TaughtEstimator) -> EstimatorOptions:
        parameters = model.get_params(deep=False) | self.parameters
        return EstimatorOptions.checked(parameters, "make_scorer")

    def _options_of_task(self, taught: TaughtEstimator | None, task: Task) -> EstimatorOptions:
        if task == "multiclass":
            return self._options(GFTClassifier() if taught is None else taught).for_task(task)
        parameters = (GFTRegressor() if taught is None else taught).get_params(deep=False)
        return RegressorOptions.of(parameters | self.parameters, "make_scorer")

    def _warn_if_standard_changes(self, goal: Goal) -> None:
        for name in ("max_gap", "criterion", "objective", "cost_ratio", "min_ratio"):
            if self._first_standard.setdefault(name, getattr(goal, name)) != getattr(goal, name):
                warnings.warn(
                    f"The models differ in {name}, and each is judged by its own, so their scores "
                    f"cannot be compared. Say which counts: make_scorer({name}=...).",
                    stacklevel=3,
                )

    def _group_in(self, X: Any, taught: TaughtEstimator | None, transformers: list[Any]) -> Any:
        """Take the group's columns from X or, if the model names them, from what it is handed."""
        keys = listed(self.parameters.get("group_columns"))
        if not keys and taught is not None:
            keys = listed(taught.group_columns)
            for transformer in transformers:
                X = transformer.transform(X)
        if not keys:
            raise InputError(
                "The scorer was given no group. Name its columns in make_scorer(group_columns=...),"
                " or call sklearn.set_config(enable_metadata_routing=True) and pass "
                "sensitive_features to fit."
            )
        frame = table_of(X, min_rows=1)
        schema = Schema(list(frame.columns), named=True, groups=[])
        return frame.rename(columns=str)[[schema.name(key) for key in keys]].reset_index(drop=True)


def _task_of(estimator: Any) -> Task:
    if not hasattr(estimator, "classes_"):
        return "regression"
    return "multiclass" if len(estimator.classes_) > 2 else "binary"


def _taught_part(estimator: Any) -> tuple[TaughtEstimator | None, list[Any]]:
    """Find an estimator of ours within pipelines and searches, and the steps before it."""
    transformers = []
    while not isinstance(estimator, TaughtEstimator):
        if isinstance(estimator, Pipeline):
            steps = [step for _, step in estimator.steps[:-1]]
            transformers += [step for step in steps if hasattr(step, "transform")]
            estimator = estimator[-1]
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        else:
            return None, []
    return estimator, transformers


def _score_of_others(
    goal: Goal, estimator: Any, X: Any, y: Any, sensitive_features: Any, sample_weight: Any
) -> float:
    """Score a model of many classes by its accuracy, or one of a number by its R²."""
    prediction = estimator.predict(X)
    measure = r2_score
    if _task_of(estimator) == "multiclass":
        measure = accuracy_score if goal.objective == "error" else balanced_accuracy_score
    attributes = as_frame(sensitive_features, "sensitive_features").reset_index(drop=True)
    rates = audit(
        np.asarray(y),
        prediction,
        sensitive_features=attributes,
        sample_weight=None if sample_weight is None else np.asarray(sample_weight),
        task=_task_of(estimator),
        draws=1,
    ).rates
    skill = max(measure(y, prediction, sample_weight=sample_weight), 0)  # R² has no floor
    return skill - _penalty(rates, goal)


def _sums(
    kind: TwoClasses, y: Any, prediction: Any, sensitive_features: Any, sample_weight: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Sum the weights, and their squares, by [group, label, prediction]."""
    columns = inputs.aligned(
        y=(y, as_column),
        prediction=(prediction, as_column),
        sample_weight=(sample_weight, as_column),
    )
    group, groups = inputs.factorise(as_frame(sensitive_features, "sensitive_features"))
    inputs.require_aligned(y=range(len(columns["y"])), sensitive_features=group)
    outcomes = {name: columns[name] for name in ("y", "prediction")}
    labels = inputs.labels_of({"classes_": pd.Series(kind.classes), **outcomes}, kind.classes[1])
    cell = (group * 2 + labels.encode(outcomes["y"])) * 2 + labels.encode(outcomes["prediction"])
    weight = np.ones(len(cell))
    if sample_weight is not None:
        weight = inputs.weights(columns["sample_weight"])
    sums = np.bincount(cell, weight, 4 * len(groups))
    squares = np.bincount(cell, weight**2, 4 * len(groups))
    return sums.reshape(-1, 2, 2), squares.reshape(-1, 2, 2)


def _penalty(rates: Mapping[str, GroupRates], goal: Goal) -> float:
    """Charge for the excess over the limits, and for a miss that is beyond the fold's noise."""
    limits = []  # each says of any two groups: factor * a's rate - b's rate <= allowed
    if goal.limits_gap:
        names = criterion_named(goal.criterion).distinct_rates
        for rate in (rates[name] for name in names):
            outcomes = range(rate.value.shape[1])
            limits += [(rate.of_outcome(each), 1.0, goal.max_gap) for each in outcomes]
    if goal.min_ratio is not None:
        limits.append((rates["positive_rate"], goal.min_ratio, 0.0))
    if not limits:
        return 0.0
    n_groups = [np.isfinite(rate.value).sum() for rate, _, _ in limits]
    n_comparisons = sum(n * (n - 1) for n in n_groups)
    if not n_comparisons:
        warnings.warn(
            "No two groups in this fold have the rates to compare, so its score is undefined. "
            "Use fewer folds, or stratify them by group and label.",
            stacklevel=3,
        )
        return np.nan

    def excess(chance: float) -> float:
        """Bound the largest excess from below. The bound is too high with at most this chance."""
        z = -ndtri(chance / n_comparisons)
        largest = 0.0
        for rate, factor, allowed in limits:
            below, above = rate.margins(z)
            at_least = factor * rate.value - rate.value.T - np.hypot(factor * below, above.T)
            largest = max(largest, float(np.nan_to_num(at_least).max()) - allowed)
        return largest

    return excess(0.5) + SURE_MISS * (excess(ALPHA) > ROUNDING)
