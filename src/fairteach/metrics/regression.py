"""scikit-learn's logistic regression, with a penalty that every supported version takes."""

import warnings
from typing import Any, Self

from sklearn.linear_model import LogisticRegression


class QuietLogisticRegression(LogisticRegression):
    """A logistic regression that does not tell our users of a deprecation that is ours to mend.

    scikit-learn 1.10 asks for `alpha` in place of `C`, but earlier versions know only `C`. It works
    until 1.14.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model as scikit-learn does."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'C' was deprecated", FutureWarning)
            return super().fit(X, y, sample_weight=sample_weight)


def logistic_regression(inverse_penalty: float, **options: Any) -> LogisticRegression:
    """Make an unfitted logistic regression with an L2 penalty of 1 / `inverse_penalty`."""
    return QuietLogisticRegression(C=inverse_penalty, **options)
