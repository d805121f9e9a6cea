"""Generative fairness teaching as a scikit-learn classifier."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fairteach.data.schema import classes_of, table_of
from fairteach.data.settings import MIN_GROUP
from fairteach.errors import InputError
from fairteach.fit.arguments import FitRows
from fairteach.fit.calibration import log_odds
from fairteach.fit.estimator import TaughtEstimator, name_of_label
from fairteach.fit.options import EstimatorOptions
from fairteach.fit.settings import ObjectiveName, TeacherName
from fairteach.metrics.criteria import CriterionName
from fairteach.metrics.kinds import LabelKind, ManyClasses
from fairteach.metrics.tasks import require_classes


class GFTClassifier(ClassifierMixin, TaughtEstimator):
    """The most accurate student found whose gap between the groups is at most `max_gap`.

    The teacher "direct" searches for the best fair rule itself, and uses counterfactuals only for
    `max_flips`. The teacher "mix" has a generator make a counterfactual of each row for each other
    group, and finds the weights on those versions with which the student comes out fair.
    Predictions are deterministic, and need no generator.

    Parameters
    ----------
    estimator : classifier, default=None
        The student: any scikit-learn classifier, such as a `Pipeline`, a `GridSearchCV` or, for a
        model that is fitted already, a `FrozenEstimator`. None is a logistic regression. Under
        "mix", it must take sample weights.
    group_columns : str, int or list of those, default=None
        The columns of X that hold the group, by name or position. Several give their
        combinations. The student sees them. To hide the group from it, pass `sensitive_features`
        to `fit` instead.
    criterion : {"equalized_odds", "equal_opportunity", "demographic_parity"}
        Which rates must be alike. The default is equalized odds. See the notes.
    objective : {"auto", "error", "balanced_error"}, default="auto"
        What is minimised. Balanced error is the mean of the two labels' errors. "auto" takes it
        if plain error would find under a quarter of the training rows of the rarer label.
    max_gap : float, default=None
        The tolerance, as a difference between two groups' rates, from 0 to 1. None is 0.05 or,
        with `max_flips`, no limit.
    teacher : {"direct", "mix"}, default="direct"
        Only "direct" takes the next five.
    flag_rate : float, default=None
        The share of the rows to flag: a budget, or an approval rate. To flag is to predict 1, True
        or "yes", whichever label is favourable. Of other labels, it is to predict `pos_label`.
    cost_ratio : float, default=None
        What it costs to miss a row that should be flagged, where a false alarm costs 1.
    min_ratio : float, default=None
        The least ratio of two groups' shares of `pos_label`, such as 0.8 for the four-fifths rule.
        `max_gap` holds too, unless it is 1.
    max_flips : float, default=None
        The largest share of decisions that may change, had the person been in another group. A
        generator makes the counterfactuals in `fit`. Give `max_gap` as well to hold both.
    fixed : str, int or list of those, default=()
        The columns that the group cannot have caused, such as age. No counterfactual changes them.
    min_group : int, default=30
        A group with fewer rows, or under a sixth as many of either label, still trains the student
        but is not constrained.
    pos_label : label, default=None
        The favourable outcome. `min_ratio` always needs it. Equal opportunity, `flag_rate` and
        `cost_ratio` need it unless the labels are such as 0 and 1, or "no" and "yes".
    random_state : int or RandomState, default=None
        Fixes all training.

    Attributes
    ----------
    classes_ : ndarray
        The labels, sorted. The columns of `predict_proba` follow them, whatever `pos_label` is.
    pos_label_ : label
        The one that was taken as favourable. Of many classes, it is None.
    objective_ : {"error", "balanced_error"}
        The objective that was taken.
    hidden_columns_ : list of str
        The columns of X that the student never sees, as they hold `sensitive_features`.
    groups_ : list of str
        The names of the constrained groups.
    gap_ : float
        The gap on the training rows, cross-fitted unless the student is the default.
    rule_ : DataFrame
        With a linear student of two classes, the model as a scorecard.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if they have any.

    Notes
    -----
    With Y = 1 for `pos_label`, the search minimises the objective subject to::

        gap = max over s, a, b of  P(Ŷ = 1 | group a, s) - P(Ŷ = 1 | group b, s)  <=  max_gap

    The strata s are Y = 1 and Y = 0 for equalized odds, Y = 1 alone for equal opportunity, and all
    rows for demographic parity. It leaves a margin for sampling noise, but only new rows can show
    that the tolerance holds: measure them with `fairteach.audit`, or use `fairteach.teach`.

    With more than two classes, the criterion holds for each class against the rest, and "auto" is
    plain error. The teacher "mix", `flag_rate`, `cost_ratio`, `min_ratio`, `max_flips`,
    `pos_label`, `explain` and `rule_` are for two.

    A fitted estimator pickles as the versioned form that `save` writes, so later releases open it.
    A student of your own that `save` refuses is pickled by scikit-learn, within its limits.

    Examples
    --------
    >>> from fairteach import GFTClassifier
    >>> from fairteach.data.simulate import simulate
    >>> X = simulate(2000, seed=0)
    >>> y = X.pop("hired").map({1: "hired", 0: "rejected"})
    >>> model = GFTClassifier(
    ...     group_columns="team", criterion="equal_opportunity", pos_label="hired", random_state=0
    ... ).fit(X[:1500], y[:1500])
    >>> model.groups_, model.pos_label_, model.gap_ <= 0.05
    (['a', 'b'], 'hired', True)
    >>> model.score(X[1500:], y[1500:]) > 0.7
    True
    """

    __module__ = "fairteach"  # a pickle names the class, so it must not name a file that may move

    def __init__(
        self,
        estimator: Any = None,
        *,
        group_columns: Any = None,
        criterion: CriterionName = "equalized_odds",
        objective: ObjectiveName = "auto",
        max_gap: float | None = None,
        teacher: TeacherName = "direct",
        flag_rate: float | None = None,
        cost_ratio: float | None = None,
        min_ratio: float | None = None,
        max_flips: float | None = None,
        fixed: Any = (),
        min_group: int = MIN_GROUP,
        pos_label: Any = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.group_columns = group_columns
        self.criterion = criterion
        self.objective = objective
        self.max_gap = max_gap
        self.teacher = teacher
        self.flag_rate = flag_rate
        self.cost_ratio = cost_ratio
        self.min_ratio = min_ratio
        self.max_flips = max_flips
        self.fixed = fixed
        self.min_group = min_group
        self.pos_label = pos_label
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
        """Teach the student.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            A pandas, polars or Arrow frame, a dict of columns, a list of rows, an array or a
            tensor. Its columns are read as a file's are, so "$45,000" and "31/01/2020" are
            numbers. The dtype `category` marks codes. Values may be missing.
        y : column of shape (n_rows,)
            Two labels or up to 50 classes, of any type. A likely slip among them is refused.
        sensitive_features : column or table, default=None
            Each row's group, which the student then never sees. A copy of it in X is hidden too,
            under any name and in any coding.
        sample_weight : column of shape (n_rows,), default=None
            How much each row counts, in the error and in every rate, as a survey's weights do. A
            heavy row is no more evidence than a light one. The teacher "mix" takes only small
            whole numbers.
        groups : column of shape (n_rows,), default=None
            The person or site that each row is of, as in `GroupKFold`. Its rows count as one in the
            safety margin, and stay together in cross-fitting. By default a repeated identifier in
            X, and copies of a row, are found. This is not the protected group.
        """
        options = EstimatorOptions.checked(self.get_params(deep=False), "GFTClassifier")
        frame = table_of(X, min_rows=2)
        classes, positions = classes_of(y)
        validate_data(self, frame, reset=True, skip_check_array=True)
        rows = FitRows.of(X, frame, y, positions, sensitive_features, sample_weight, groups)
        if rows.label.nunique() < 2:
            raise InputError("Only one class has rows whose weight is above zero.")
        kind: LabelKind
        if len(classes) == 2:
            kind = options.label_kind(classes)
            self._fit(X, rows, options, kind, f"{name_of_label(y)}={classes[1]}")
            self.pos_label_ = kind.classes[kind.favourable]
        else:
            require_classes(pd.Series(classes[positions], name=name_of_label(y)))
            kind = ManyClasses(tuple(classes.tolist()))
            self._fit(X, rows, options.for_task(kind.task), kind, name_of_label(y))
            self.pos_label_ = None
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Decide on each row: one of `classes_`.

        X is read as it was in `fit`, whatever the order of its named columns and their types.
        Rows in which a column has become largely unknown, unreadable or missing are refused, and
        single odd values get one warning in all.
        """
        _, scores = self._scores(X)
        return self.classes_[self._model.kind.decide_scores(scores)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each row's calibrated probability of each of `classes_`, as [row, class].

        The decision need not be the likeliest class, since the limits and the costs move it.
        """
        matrix, scores = self._scores(X)
        return self._model.probabilities(matrix, scores)

    def decision_function(self, X: Any) -> np.ndarray:
        """Give each row's score as log-odds. Above 0, the decision is the second of `classes_`.

        Many classes have a score by [row, class], of which the largest is the decision.
        """
        _, scores = self._scores(X)
        return log_odds(scores) if len(self.classes_) == 2 else scores

    def explain(self, X: Any) -> pd.DataFrame:
        """Give the part that each column, and the group, has in each row's `decision_function`.

        It is `Model.explain`. A student that reads X itself is one part: its score.
        """
        features, group = self._read(X)
        parts = self._model.parts(features, group)
        return parts.set_axis(X.index) if isinstance(X, pd.DataFrame) else parts

    @property
    def rule_(self) -> pd.DataFrame:
        """The model as a scorecard, if it is linear. It is `Model.rule`."""
        check_is_fitted(self, "groups_")
        return self._model.rule
