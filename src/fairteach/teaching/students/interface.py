"""What every student of a table can do, whatever kind of model it is."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from scipy.special import expit

from fairteach.teaching.versions import Versions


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
        x, label, weight = versions.weighted(mix)
        return self.fit_rows(x, label, sample_weight=weight)

    def fit_rows(self, x: Any, label: np.ndarray, **options: Any) -> Self:
        from sklearn.base import clone  # takes a second, and a stored model does without

        return type(self)(clone(self.classifier).fit(x, label, **options))

    def scores(self, x: Any) -> np.ndarray:
        if hasattr(self.classifier, "predict_proba"):
            return self.classifier.predict_proba(x)[:, 1]
        return expit(self.classifier.decision_function(x))
