"""Direct teaching of a number, as a scikit-learn regressor."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import validate_data

from fairteach.data.schema import numbers_of, table_of
from fairteach.data.settings import MIN_GROUP
from fairteach.fit.arguments import FitRows
from fairteach.fit.estimator import TaughtEstimator, name_of_label
from fairteach.fit.options import RegressorOptions
from fairteach.metrics.kinds import Number


class GFTRegressor(RegressorMixin, TaughtEstimator):
    """The most accurate student found whose predictions are distributed alike in all groups.

    Parameters
    ----------
    estimator : regressor, default=None
        The student: any scikit-learn regressor, such as a `Pipeline` or, for a model that is fitted
        already, a `FrozenEstimator`. None is a ridge regression.
    group_columns : str, int or list of those, default=None
        The columns of X that hold the group, by name or position. The student sees them. To hide
        the group from it, pass `sensitive_features` to `fit` instead.
    criterion : {"demographic_parity"}
        The only one for a number.
    max_gap : float, default=None
        The tolerance, as a Kolmogorov distance from 0 to 1. None is 0.05.
    min_group : int, default=30
        A group with fewer rows still trains the student, but is not constrained.
    random_state : int or RandomState, default=None
        Fixes all training.

    Attributes
    ----------
    groups_, gap_, hidden_columns_, n_features_in_, feature_names_in_
        As in `GFTClassifier`.

    Notes
    -----
    The search minimises the squared error subject to::

        gap = max over t, a, b of  P(Ŷ > t | group a) - P(Ŷ > t | group b)  <=  max_gap

    Where the limit binds, all but the most extreme predictions are among 32 values.

    Examples
    --------
    >>> from fairteach import GFTRegressor
    >>> from fairteach.data.simulate import simulate
    >>> X = simulate(4000, seed=0).drop(columns="hired")
    >>> y = X.pop("income")
    >>> model = GFTRegressor(group_columns="team", max_gap=0.1).fit(X, y)
    >>> model.groups_, model.gap_ <= 0.1
    (['a', 'b'], True)
    """

    __module__ = "fairteach"  # a pickle names the class, so it must not name a file that may move

    def __init__(
        self,
        estimator: Any = None,
        *,
        group_columns: Any = None,
        criterion: Literal["demographic_parity"] = "demographic_parity",
        max_gap: float | None = None,
        min_group: int = MIN_GROUP,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.group_columns = group_columns
        self.criterion = criterion
        self.max_gap = max_gap
        self.min_group = min_group
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sensitive_features: Any = None,
        *,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Teach the student. `y` is a column of numbers, and the rest is as in `GFTClassifier`."""
        options = RegressorOptions.of(self.get_params(deep=False), "GFTRegressor")
        frame = table_of(X, min_rows=2)
        label = numbers_of(y)
        validate_data(self, frame, reset=True, skip_check_array=True)
        rows = FitRows.of(X, frame, y, label, sensitive_features, sample_weight, groups)
        self._fit(X, rows, options, Number(), name_of_label(y))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's number. X is read and checked as in `GFTClassifier`."""
        _, predictions = self._scores(X)
        return predictions
