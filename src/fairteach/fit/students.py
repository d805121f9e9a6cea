"""The students of a table: the models that a teacher teaches, and the rows that they learn from.

Each row has one version for each group: the row as it would be in that group. A mix is an array
[group, label, version], the weight that a row of that group and label gives to each of its
versions. A student that learns a mix is fitted to all versions, with those sample weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from fairteach.data.columns import FeatureEncoder
from fairteach.data.table import Table, cell_sizes
from fairteach.errors import InputError
from fairteach.fit.settings import make_classifier, make_trees
from fairteach.metrics.criteria import Task

SCORE_MARGIN = 1e-4  # a score nearer to 0 or 1 is taken to be this near
MAX_NEWTON_STEPS = 100
WIDE_HESSIAN = 100  # columns
BLOCK_ROWS = 2000  # that are copied at once, so that a large table is never there twice
MIXES_AT_ONCE = 32  # since a wide table's Hessians are large


@dataclass(frozen=True)
class Versions:
    """Encoded rows, each as it would be in every group."""

    features: np.ndarray
    """By [row, group, feature]. A row's version in its own group is the real row."""
    label: np.ndarray
    group: np.ndarray
    others: tuple[np.ndarray, np.ndarray] | None = None
    """The features and labels of rows in groups that are not constrained. They have no versions."""

    @classmethod
    def build(cls, rows: Table, versions: Sequence[pd.DataFrame], encoder: FeatureEncoder) -> Self:
        """Encode `versions`, which has a frame of all the rows for each group."""
        matrices = [
            encoder.matrix(version, np.full(len(rows), group))
            for group, version in enumerate(versions)
        ]
        return cls(np.stack(matrices, axis=1), rows.label, rows.group)

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: np.ndarray) -> Self:
        """Return the rows at these positions, or under this mask, with all the `others`."""
        return replace(
            self, features=self.features[rows], label=self.label[rows], group=self.group[rows]
        )

    @property
    def n_groups(self) -> int:
        """The number of groups, which is also that of each row's versions."""
        return self.features.shape[1]

    @property
    def real(self) -> np.ndarray:
        """The real rows, by [row, feature]."""
        return self.features[np.arange(len(self)), self.group]

    @property
    def cell_sizes(self) -> np.ndarray:
        """The number of rows by [group, label]."""
        return cell_sizes(self.label, self.group, self.n_groups)

    def weighted(self, mix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a mix as an ordinary training set: features, labels and sample weights."""
        by_version = mix[self.group, self.label]
        rows, versions = by_version.nonzero()
        x = self.features[rows, versions]
        label = self.label[rows]
        weight = by_version[rows, versions]
        if self.others:
            other_x, other_label = self.others
            x = np.concatenate([x, other_x])
            label = np.concatenate([label, other_label])
            weight = np.concatenate([weight, label_weights(mix, self.cell_sizes)[other_label]])
        return x, label, weight


def label_weights(mixes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the mean weight of a row by [..., label], which unconstrained rows are given too."""
    return (mixes.sum(-1) * sizes).sum(-2) / sizes.sum(0)


class Scorer(Protocol):
    """A fitted model of encoded rows."""

    def scores(self, x: np.ndarray) -> np.ndarray:
        """Return each row's probability of the label 1. A score above 0.5 predicts 1."""


class Student(Scorer, Protocol):
    """A model that can be taught."""

    def fit(self, versions: Versions, mix: np.ndarray) -> Self:
        """Return a copy that has learnt from the versions with the mix's weights."""


def named_student(name: str, l2: float, seed: int, task: Task = "binary") -> Student:
    """Return the unfitted student that settings and the command line know by this name."""
    if name == "logistic":
        return LogisticStudent(l2=l2)
    if task != "binary":
        return SklearnStudent(make_trees(task, seed))
    return SklearnStudent(make_classifier(name, l2, seed))


def logits(parameters: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Apply a linear model, whose parameters are the weights and then the bias."""
    return x @ parameters[:-1] + parameters[-1]


def bounded_logit(scores: np.ndarray) -> np.ndarray:
    """Return the logits of probabilities, finite even at 0 and 1."""
    return logit(np.clip(scores, SCORE_MARGIN, 1 - SCORE_MARGIN, dtype=float))


@dataclass(frozen=True)
class LogisticStudent:
    """A logistic regression, with the objective of scikit-learn's at `C = 1 / l2`."""

    parameters: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The weights, then the bias."""
    l2: float = 1.0

    def fit(self, versions: Versions, mix: np.ndarray) -> Self:
        """Return a copy that has learnt from the versions with the mix's weights."""
        return replace(self, parameters=MixedLogistic(versions, self.l2).fit(mix))

    def scores(self, x: np.ndarray) -> np.ndarray:
        """Return each row's probability of the label 1."""
        return expit(logits(self.parameters, x))


@dataclass(frozen=True)
class SklearnStudent:
    """Any scikit-learn classifier. To learn a mix, its `fit` must take sample weights."""

    classifier: Any

    def fit(self, versions: Versions, mix: np.ndarray) -> Self:
        """Return a copy that has learnt from the versions with the mix's weights."""
        return self.fit_rows(*versions.weighted(mix))

    def fit_rows(self, x: Any, label: np.ndarray, weight: np.ndarray | None = None) -> Self:
        """Return a copy that is fitted to ordinary rows, which may have weights."""
        from sklearn import clone, config_context  # takes a second, and a stored model does without
        from sklearn.frozen import FrozenEstimator

        classifier = clone(self.classifier)
        if weight is None or isinstance(classifier, FrozenEstimator):
            return type(self)(classifier.fit(x, label))
        with config_context(enable_metadata_routing=False):  # or each step must ask for weights
            return type(self)(classifier.fit(x, label, **{weight_argument(classifier): weight}))

    def scores(self, x: Any) -> np.ndarray:
        """Return each row's probability of the label 1, or else the sigmoid of its margin."""
        if hasattr(self.classifier, "predict_proba"):
            return _of_label_1(self.classifier.predict_proba(x), "predict_proba")
        return expit(_of_label_1(self.classifier.decision_function(x), "decision_function"))


def _of_label_1(output: Any, method: str) -> np.ndarray:
    """Take the last of two columns, or the only one, which is what a network's sigmoid gives."""
    values = np.asarray(output)
    if values.ndim == 1:
        return values
    if values.ndim != 2 or values.shape[1] > 2:
        raise InputError(
            f"The student's {method} must give one column for each of the two labels, or only "
            f"the second label's. It gave the shape {values.shape}."
        )
    return values[:, -1]


def weight_argument(classifier: Any) -> str:
    """Name the argument of `fit` that takes sample weights to the classifier, or one inside it."""
    from sklearn.utils.validation import has_fit_parameter

    if has_fit_parameter(classifier, "sample_weight"):
        return "sample_weight"
    if hasattr(classifier, "steps"):  # a Pipeline
        name, last = classifier.steps[-1]
        return f"{name}__{weight_argument(last)}"
    if hasattr(classifier, "refit"):  # a search, such as GridSearchCV
        return weight_argument(classifier.estimator)
    raise InputError(
        f"{type(classifier).__name__}.fit takes no sample_weight, which weighted rows and the "
        "teacher `mix` need. Choose another student, or do without them."
    )


@dataclass(frozen=True)
class PostProcessed:
    """A fitted model, post-processed by a linear rule on its logit and the features."""

    base: Scorer
    parameters: np.ndarray
    """The weight of the base's logit, those of the features, and the bias."""

    def scores(self, x: np.ndarray) -> np.ndarray:
        """Return the sigmoid of the rule's logit for each row."""
        from_base = self.parameters[0] * bounded_logit(self.base.scores(x))
        return expit(from_base + logits(self.parameters[1:], x))


@dataclass(frozen=True)
class ByGroup:
    """A linear rule for each group, on the features and perhaps on a fitted model's logit.

    The last columns of a row are its group's indicators. They weigh the groups' rules.
    """

    parameters: np.ndarray
    """By group: the weight of the base's logit if there is one, those of the features, the bias."""
    base: Scorer | None = None

    def scores(self, x: np.ndarray) -> np.ndarray:
        """Return the sigmoid of its group's logit for each row."""
        columns, indicators = np.split(x, [-len(self.parameters)], axis=1)
        if self.base is not None:
            columns = np.column_stack([bounded_logit(self.base.scores(x)), columns])
        by_group = np.column_stack([logits(rule, columns) for rule in self.parameters])
        return expit((by_group * indicators).sum(axis=1))


def distinct_rows(x: np.ndarray, weight: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows, with a 1 added for the bias, and the total weight of each."""
    # A random projection tells rows apart, and is much faster to sort than they are.
    key = x @ np.random.default_rng(0).standard_normal(x.shape[1])
    _, first, positions = np.unique(key, return_index=True, return_inverse=True)
    with_bias = np.ones((len(first), x.shape[1] + 1), x.dtype)
    for start in range(0, len(first), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        with_bias[block, :-1] = x[first[block]]
    return with_bias, np.bincount(positions, weight).astype(float)


class _Term(NamedTuple):
    """Rows that have one label, and the same weight in any mix."""

    x: np.ndarray
    repeats: np.ndarray
    label: int


class Expansion(NamedTuple):
    """Each term's loss, gradient and Hessian at one vector of parameters."""

    parameters: np.ndarray
    losses: np.ndarray
    gradients: np.ndarray
    hessians: np.ndarray


class MixedLogistic:
    """Fits logistic regressions to many mixes of the same versions.

    The loss is linear in the mix, with one term for each (group, label, version), and one for each
    label of the unconstrained rows. So the terms' gradients and Hessians at one vector of
    parameters give a Newton step for any number of mixes, nearly free.
    """

    def __init__(self, versions: Versions, l2: float, weight: np.ndarray | None = None) -> None:
        n_groups = versions.n_groups
        n_features = versions.features.shape[2]
        self.l2 = l2
        self.ridge = np.append(np.full(n_features, l2), 0)  # the bias has none
        self.sizes = versions.cell_sizes

        self.terms = []
        for group, label, version in np.ndindex(n_groups, 2, n_groups):
            in_cell = (versions.group == group) & (versions.label == label)
            x = versions.features[in_cell, version]
            weights = None if weight is None else weight[in_cell]
            self.terms.append(_Term(*distinct_rows(x, weights), label))
        other_x, other_label = versions.others or (versions.features[:0, 0], versions.label[:0])
        for label in (0, 1):
            self.terms.append(_Term(*distinct_rows(other_x[other_label == label]), label))

        self.expansion = self._expand(np.zeros(n_features + 1))
        """The latest one. After `fit`, it is within one small step of the result."""

    def fit(self, mix: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        """Return the exact parameters for one mix, by Newton's method with step halving."""
        parameters = np.zeros(len(self.ridge)) if start is None else start
        loss = self._loss(mix, parameters)
        for _ in range(MAX_NEWTON_STEPS):
            step = self.newton(mix[None], parameters)[0] - parameters
            if np.abs(step).max() < 1e-3:  # what is left after it is about its square
                return parameters + step
            while (new_loss := self._loss(mix, parameters + step)) > loss:
                step /= 2
            parameters = parameters + step
            loss = new_loss
        return parameters

    def newton(self, mixes: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        """Return where one Newton step from `parameters` leads, by [mix, parameter]."""
        expansion = self._expansion_at(parameters)
        steps = []
        for first in range(0, len(mixes), MIXES_AT_ONCE):
            weights = self._term_weights(mixes[first : first + MIXES_AT_ONCE])
            gradient = weights @ expansion.gradients + self.ridge * parameters
            hessian = np.tensordot(weights, expansion.hessians, 1) + np.diag(self.ridge)
            steps.append(np.linalg.solve(hessian, gradient[..., None])[..., 0])
        return parameters - np.concatenate(steps)

    def _term_weights(self, mixes: np.ndarray) -> np.ndarray:
        return np.hstack([mixes.reshape(len(mixes), -1), label_weights(mixes, self.sizes)])

    def _loss(self, mix: np.ndarray, parameters: np.ndarray) -> float:
        log_loss = self._term_weights(mix[None])[0] @ self._expansion_at(parameters).losses
        return float(log_loss + self.ridge @ parameters**2 / 2)

    def _expansion_at(self, parameters: np.ndarray) -> Expansion:
        if not np.array_equal(parameters, self.expansion.parameters):
            self.expansion = self._expand(parameters)
        return self.expansion

    def _expand(self, parameters: np.ndarray) -> Expansion:
        losses = []
        gradients = []
        hessians = []
        for x, repeats, label in self.terms:
            sign = 1 if label else -1
            margin = sign * (x @ parameters)
            likelihood = expit(margin.clip(min=-700))  # above 0, so that its logarithm is finite
            losses.append(-repeats @ np.log(likelihood))
            residuals = -sign * (repeats * (1 - likelihood))
            gradients.append(residuals @ x)
            spreads = np.sqrt(repeats * likelihood * (1 - likelihood))
            hessians.append(self._hessian(x, spreads))
        return Expansion(parameters, np.array(losses), np.array(gradients), np.array(hessians))

    def _hessian(self, x: np.ndarray, spreads: np.ndarray) -> np.ndarray:
        """Sum it block by block. A wide one is in float32, whose rounding a ridge of 1 covers."""
        dtype = np.float32 if x.shape[1] > WIDE_HESSIAN and self.l2 >= 1 else np.float64
        hessian = np.zeros((x.shape[1], x.shape[1]))
        for first in range(0, len(x), BLOCK_ROWS):
            block = slice(first, first + BLOCK_ROWS)
            scaled = np.multiply(x[block], spreads[block, None], dtype=dtype)
            hessian += scaled.T @ scaled
        return hessian
