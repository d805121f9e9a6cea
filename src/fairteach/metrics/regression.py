"""scikit-learn's logistic regression, whichever name its version has for the penalty."""

import inspect
from typing import Any

from sklearn.linear_model import LogisticRegression


def logistic_regression(inverse_penalty: float, **options: Any) -> LogisticRegression:
    """Version 1.10 deprecates `C` for `alpha`, which is 1 / C."""
    if "alpha" in inspect.signature(LogisticRegression).parameters:
        return LogisticRegression(alpha=1 / inverse_penalty, **options)
    return LogisticRegression(C=inverse_penalty, **options)
