"""A linear rule on top of any student.

The logistic student of a mix.

A mix is an array [group, label, version]: the weight that a row of that group and label gives to
each of its versions. The student minimises scikit-learn's `LogisticRegression` objective with those
sample weights. Its parameters are one vector: the weights, then the bias.

What every student of a table can do, whatever kind of model it is.

What a teacher has to teach with.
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


@dataclass(frozen=True)
class Versions:
    features: np.ndarray
    """[row, group, feature]: each row as it would be in each group. In its own, it is real."""
    label: np.ndarray
    group: np.ndarray
    others: tuple[np.ndarray, np.ndarray] | None = None
    """Features and labels of rows in groups that are not constrained. They have no versions."""

    @classmethod
    def build(cls, rows: Table, versions: Sequence[pd.DataFrame], encoder: FeatureEncoder) -> Self:
        matrices = [
            encoder.matrix(version, np.full(len(rows), group))
            for group, version in enumerate(versions)
        ]
        return cls(np.stack(matrices, axis=1), rows.label, rows.group)

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self, features=self.features[rows], label=self.label[rows], group=self.group[rows]
        )

    @property
    def n_groups(self) -> int:
        return self.features.shape[1]

    @property
    def real(self) -> np.ndarray:
        return self.features[np.arange(len(self)), self.group]

    @property
    def cell_sizes(self) -> np.ndarray:
        return cell_sizes(self.label, self.group, self.n_groups)

    def weighted(self, mix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A mix as an ordinary training set: features, labels and sample weights."""
        weights = mix[self.group, self.label]
        rows, versions = weights.nonzero()
        parts = [(self.features[rows, versions], self.label[rows], weights[rows, versions])]
        if self.others:
            parts.append((*self.others, label_weights(mix, self.cell_sizes)[self.others[1]]))
        x, label, weight = map(np.concatenate, zip(*parts, strict=True))
        return x, label, weight


def label_weights(mixes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """[..., label]: the mean weight of a row. Rows that are not constrained get that weight."""
    return (mixes.sum(-1) * sizes).sum(-2) / sizes.sum(0)


class Scorer(Protocol):
    def scores(self, x: np.ndarray) -> np.ndarray:
        """P(label 1) for each row. A score above 0.5 predicts 1."""


class Student(Scorer, Protocol):
    def fit(self, versions: Versions, mix: np.ndarray) -> Self:
        """A copy that has learnt from the versions with the mix's weights."""


@dataclass(frozen=True)
class SklearnStudent:
    """Any scikit-learn classifier. To learn a mix, its `fit` must take sample weights."""

    classifier: Any

    def fit(self, versions: Versions, mix: np.ndarray) -> Self:
        from sklearn import config_context

        x, label, weight = versions.weighted(mix)
        with config_context(enable_metadata_routing=False):  # or each step must ask for weights
            return self.fit_rows(x, label, **{weight_argument(self.classifier): weight})

    def fit_rows(self, x: Any, label: np.ndarray, **options: Any) -> Self:
        from sklearn.base import clone  # takes a second, and a stored model does without

        return type(self)(clone(self.classifier).fit(x, label, **options))

    def scores(self, x: Any) -> np.ndarray:
        if hasattr(self.classifier, "predict_proba"):
            return self.classifier.predict_proba(x)[:, 1]
        return expit(self.classifier.decision_function(x))


def weight_argument(classifier: Any) -> str:
    """The argument of `fit` by which sample weights reach the classifier, or the one inside it."""
    from sklearn.utils.validation import has_fit_parameter

    if has_fit_parameter(classifier, "sample_weight"):
        return "sample_weight"
    if hasattr(classifier, "steps"):  # a Pipeline
        name, last = classifier.steps[-1]
        return f"{name}__{weight_argument(last)}"
    if hasattr(classifier, "refit"):  # a search, such as GridSearchCV
        return weight_argument(classifier.estimator)
    raise InputError(
        f"{type(classifier).__name__}.fit takes no sample_weight, which the teacher `mix` needs. "
        "Choose another student, or the teacher `direct`."
    )


MAX_NEWTON_STEPS = 100


def logits(student: np.ndarray, x: np.ndarray) -> np.ndarray:
    return x @ student[:-1] + student[-1]


@dataclass(frozen=True)
class LogisticStudent:
    parameters: np.ndarray = field(default_factory=lambda: np.empty(0))
    l2: float = 1.0

    def fit(self, versions: Versions, mix: np.ndarray) -> Self:
        return replace(self, parameters=MixedLogistic(versions, self.l2).fit(mix))

    def scores(self, x: np.ndarray) -> np.ndarray:
        return expit(logits(self.parameters, x))


def distinct_rows(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, with a 1 added for the bias, and how often each occurs."""
    key = x @ np.random.default_rng(0).standard_normal(x.shape[1])
    _, first, repeats = np.unique(key, return_index=True, return_counts=True)
    return np.pad(x[first], [(0, 0), (0, 1)], constant_values=1), repeats.astype(float)


class Expansion(NamedTuple):
    """Each term's loss, gradient and Hessian at one student."""

    student: np.ndarray
    losses: np.ndarray
    gradients: np.ndarray
    hessians: np.ndarray


class MixedLogistic:
    """Fits students to mixes of the same versions.

    The loss is linear in the mix, with one term for each (group, label, version). So the terms'
    gradients and Hessians at one student give a Newton step for any number of mixes, nearly free.
    """

    def __init__(self, versions: Versions, l2: float) -> None:
        self.l2 = l2
        cells = [
            (
                versions.features[(versions.group == group) & (versions.label == label), version],
                label,
            )
            for group, label, version in np.ndindex(versions.n_groups, 2, versions.n_groups)
        ]
        x, labels = versions.others or (versions.features[:0, 0], versions.label[:0])
        cells += [(x[labels == label], label) for label in (0, 1)]
        self.terms = [(*distinct_rows(x), label) for x, label in cells]
        self.ridge, self.sizes = np.append(np.full(x.shape[1], l2), 0), versions.cell_sizes
        self.last = self._expand(np.zeros(len(self.ridge)))

    def fit(self, mix: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        """The exact student of one mix, by Newton's method with step halving."""
        student = np.zeros(len(self.ridge)) if start is None else start
        loss = self._loss(mix, student)
        for _ in range(MAX_NEWTON_STEPS):
            step = self.newton(mix[None], student)[0] - student
            if np.abs(step).max() < 1e-3:  # what is left after it is about its square
                return student + step
            while (new_loss := self._loss(mix, student + step)) > loss:
                step /= 2
            student, loss = student + step, new_loss
        return student

    def newton(self, mixes: np.ndarray, student: np.ndarray) -> np.ndarray:
        """For each of many mixes, the student that one Newton step from `student` reaches."""
        at, steps = self._at(student), []
        for start in range(0, len(mixes), 32):  # a wide table's Hessians are large
            weights = self._weights(mixes[start : start + 32])
            gradient = weights @ at.gradients + self.ridge * student
            hessian = np.tensordot(weights, at.hessians, 1) + np.diag(self.ridge)
            steps.append(np.linalg.solve(hessian, gradient[..., None])[..., 0])
        return student - np.concatenate(steps)

    def _weights(self, mixes: np.ndarray) -> np.ndarray:
        return np.hstack([mixes.reshape(len(mixes), -1), label_weights(mixes, self.sizes)])

    def _loss(self, mix: np.ndarray, student: np.ndarray) -> float:
        losses = self._at(student).losses
        return float(self._weights(mix[None])[0] @ losses + self.ridge @ student**2 / 2)

    def _at(self, student: np.ndarray) -> Expansion:
        if not np.array_equal(student, self.last.student):
            self.last = self._expand(student)
        return self.last

    def _expand(self, student: np.ndarray) -> Expansion:
        losses, gradients, hessians = [], [], []
        for x, repeats, label in self.terms:
            margin = (2 * label - 1) * (x @ student)
            right = expit(margin.clip(min=-700))
            losses.append(-repeats @ np.log(right))
            gradients.append((1 - 2 * label) * (repeats * (1 - right)) @ x)
            scaled = x * np.sqrt(repeats * right * (1 - right))[:, None]
            hessians.append(scaled.T @ scaled)
        return Expansion(student, np.array(losses), np.array(gradients), np.array(hessians))


SUREST = 1e-4  # a score nearer to 0 or 1 is taken to be this near


def bounded_logit(scores: np.ndarray) -> np.ndarray:
    return logit(np.clip(scores, SUREST, 1 - SUREST, dtype=float))


@dataclass(frozen=True)
class Head:
    base: Scorer
    parameters: np.ndarray
    """The weight of the base's logit, those of the features, and the bias."""

    def scores(self, x: np.ndarray) -> np.ndarray:
        own = self.parameters[0] * bounded_logit(self.base.scores(x))
        return expit(own + logits(self.parameters[1:], x))
