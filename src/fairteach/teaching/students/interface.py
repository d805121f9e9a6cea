"""What every student of a table can do, whatever kind of model it is."""

from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from scipy.special import expit

from fairteach.errors import InputError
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
