"""Generative fairness teaching as a scikit-learn classifier.

The check of `GFTClassifier`'s parameters, which scikit-learn's convention leaves to `fit`.
"""

import warnings
from collections.abc import Mapping, Set
from numbers import Integral, Real
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_scalar
from pydantic import BaseModel, BeforeValidator, Field, InstanceOf, ValidationError, field_validator
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fairteach.data.frames import as_frame, binary_labels, has_index
from fairteach.data.schema import Schema, classes_of, group_of, table_of
from fairteach.data.settings import MIN_GROUP
from fairteach.errors import InputError
from fairteach.fit import fitting
from fairteach.fit.own_model import SCORE, OwnModel
from fairteach.fit.settings import Goal, TeacherName
from fairteach.fit.students import LogisticStudent, SklearnStudent, Student, weight_argument
from fairteach.metrics.classification import CriterionName, Objective, gap
from fairteach.metrics.inputs import require_aligned


def _as(plain: type, kind: type) -> BeforeValidator:
    """Takes NumPy's numbers too, but not "30". pydantic checks bounds on plain numbers alone."""
    return BeforeValidator(lambda value: plain(value) if isinstance(value, kind) else None)


Whole = Annotated[int, _as(int, Integral)]
Number = Annotated[float, _as(float, Real)]


class Parameters(BaseModel):
    """Each description ends the sentence "It must be ..."."""

    estimator: Any = Field(
        description="None, or a classifier with predict_proba or decision_function, such as "
        "LogisticRegression()"
    )
    group_columns: Any = Field(description="None, a column's name or position, or a list of those")
    criterion: CriterionName = Field(
        description="'equalized_odds', 'equal_opportunity' or 'demographic_parity'"
    )
    objective: Objective = Field(description="'error' or 'balanced_error'")
    max_gap: Number = Field(ge=0, le=1, description="a number from 0 to 1")
    teacher: TeacherName = Field(description="'direct' or 'mix'")
    flag_rate: Annotated[Number, Field(gt=0, lt=1)] | None = Field(
        description="None, or a share above 0 and under 1"
    )
    cost_ratio: Annotated[Number, Field(ge=1e-4, le=1e4)] | None = Field(
        description="None, or a number from 0.0001 to 10,000"
    )
    min_ratio: Annotated[Number, Field(gt=0, le=1)] | None = Field(
        description="None, or a number above 0 and at most 1"
    )
    min_group: Whole = Field(ge=1, description="a whole number, at least 1")
    pos_label: Any = Field(description="None, or one of the two labels")
    random_state: (
        Annotated[Whole, Field(ge=0, lt=2**32)] | InstanceOf[np.random.RandomState] | None
    ) = Field(description="None, a whole number from 0 to 2**32 - 1, or a RandomState")

    @field_validator("estimator")
    @classmethod
    def _is_a_classifier(cls, value: Any) -> Any:
        scores = hasattr(value, "predict_proba") or hasattr(value, "decision_function")
        usable = scores and hasattr(value, "fit") and hasattr(value, "get_params")
        if value is not None and (isinstance(value, type) or not usable):
            raise ValueError
        return value

    @field_validator("group_columns")
    @classmethod
    def _names_columns(cls, value: Any) -> Any:
        if isinstance(value, Mapping | Set) or np.ndim(value) > 1:
            raise ValueError
        if is_list_like(value) and not hasattr(value, "__len__"):  # one fit would use it up
            raise ValueError
        names = listed(value)
        if any(isinstance(n, bool) or not isinstance(n, str | Integral) for n in names):
            raise ValueError
        return value

    @field_validator("pos_label")
    @classmethod
    def _is_one_value(cls, value: Any) -> Any:
        if not is_scalar(value):
            raise ValueError
        return value


def listed(group_columns: Any) -> list[Any]:
    if group_columns is None:
        return []
    return np.atleast_1d(np.asarray(group_columns, dtype=object)).tolist()


def check(classifier: Any) -> None:
    try:
        Parameters.model_validate(classifier, from_attributes=True)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        raise InputError(
            f"The '{name}' parameter of GFTClassifier must be "
            f"{Parameters.model_fields[name].description}. "
            f"Got {getattr(classifier, name)!r:.80} instead."
        ) from None


class GFTClassifier(ClassifierMixin, BaseEstimator):
    """The most accurate student found whose gap between the groups is at most `max_gap`.

    The teacher "direct" searches for the best fair rule itself, and uses no generator. The teacher
    "mix" has a generator make a counterfactual of each row for each other group, and finds the
    weights on those versions with which the student comes out fair. Predictions are deterministic.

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
    objective : {"error", "balanced_error"}, default="error"
        What is minimised. Balanced error is the mean of the two labels' errors, and is the better
        choice if one label is rare.
    max_gap : float, default=0.05
        The tolerance, as a difference between two groups' rates, from 0 to 1.
    teacher : {"direct", "mix"}, default="direct"
        Only "direct" takes the next three.
    flag_rate : float, default=None
        The share of the rows that is to be predicted `pos_label`: a budget, or an approval rate.
    cost_ratio : float, default=None
        What it costs to miss a row with `pos_label`, where a false alarm costs 1.
    min_ratio : float, default=None
        The least ratio of two groups' shares of `pos_label`, such as 0.8 for the four-fifths rule.
        `max_gap` holds too, unless it is 1.
    min_group : int, default=30
        A group with fewer rows, or under a sixth as many of either label, still trains the student
        but is not constrained.
    pos_label : label, default=None
        The favourable outcome, on which equal opportunity is enforced. None takes 1, True or
        "yes", and of other labels the one that sorts last, with a warning if the criterion
        depends on that.
    random_state : int or RandomState, default=None
        Fixes all training.

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The labels, sorted. The columns of `predict_proba` follow them, whatever `pos_label` is.
    pos_label_ : label
        The one that was taken as favourable.
    groups_ : list of str
        The names of the constrained groups.
    gap_ : float
        The gap on the training rows, cross-fitted unless the student is the default.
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
    that the tolerance holds: measure them with `fairteach.audit`.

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

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sensitive_features": True}

    def __init__(
        self,
        estimator: Any = None,
        *,
        group_columns: Any = None,
        criterion: CriterionName = "equalized_odds",
        objective: Objective = "error",
        max_gap: float = 0.05,
        teacher: TeacherName = "direct",
        flag_rate: float | None = None,
        cost_ratio: float | None = None,
        min_ratio: float | None = None,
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
        self.min_group = min_group
        self.pos_label = pos_label
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sensitive_features: Any = None, **refused: Any) -> Self:
        """Teach the student.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            A pandas, polars or Arrow frame, a dict of columns, a list of rows, an array or a
            tensor. Text and the dtype `category` are categories. Booleans, dates and durations
            are numbers. Values may be missing.
        y : column of shape (n_rows,)
            Two labels, of any type.
        sensitive_features : column or table, default=None
            Each row's group, which the student then never sees.
        **refused
            `sample_weight` is refused, since choosing the rows' weights is the teacher's job. It
            is not in the signature, which is where meta-estimators look for it.
        """
        check(self)
        _refuse(refused)
        frame, (classes, positions) = table_of(X, min_rows=2), classes_of(y)
        validate_data(self, frame, reset=True, skip_check_array=True)
        schema = Schema.fit(X, frame, listed(self.group_columns))
        features, group = schema.read(frame, schema.kinds)
        given = {"X": X, "y": y, "sensitive_features": sensitive_features}
        indexed = {name: as_frame(value) for name, value in given.items() if has_index(value)}
        require_aligned(**({"X": range(len(frame)), "y": positions} | indexed))
        if sensitive_features is not None:
            if group is not None:
                raise InputError(
                    "Give the group as group_columns or as sensitive_features, not both."
                )
            group = group_of(as_frame(sensitive_features, "sensitive_features"))
            require_aligned(X=features, sensitive_features=group)
        positive = self._positive(classes)
        label = pd.Series(positions == positive, dtype=int)

        seed, params = self._seed(), fitting.shipped_params()
        student, goal, own = self._student(params.logistic.l2, seed), self._goal(), None
        if isinstance(student, SklearnStudent) and self.teacher == "mix":
            weight_argument(student.classifier)  # a refusal need not wait for the generator
        elif isinstance(student, SklearnStudent):
            own = OwnModel.fit(student, schema, frame, classes[positions])
        if own:
            features[SCORE] = own.cross_fitted(frame, classes[positions], group)
        if group is None:
            only = features[[SCORE]] if own else features
            model, notes = fitting.plain_model(
                only, label, goal, student, schema.kinds, SCORE if own else None
            )
            self.gap_ = np.nan
        else:
            taught = fitting.fit_model(
                features,
                label,
                group,
                goal,
                params,
                student=student,
                sees_group=bool(schema.groups),
                min_group=int(self.min_group),
                seed=seed,
                kinds=schema.kinds,
                teacher=self.teacher,
                score=SCORE if own else None,
            )
            model, notes = taught.model, taught.warnings
            self.gap_ = float(gap(taught.counts, self.criterion))
        self._schema, self._own, self._model = schema, own, model
        self.groups_ = list(model.encoder.groups)
        self.classes_, self.pos_label_ = classes, classes.tolist()[positive]
        for note in notes:
            warnings.warn(note, stacklevel=2)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's score for each of `classes_`. Teaching moves them, so they are not calibrated.

        X is read as it was in `fit`, whatever the order of its named columns and their types.
        Numbers far outside the training range get a warning.
        """
        check_is_fitted(self, "groups_")
        frame = self._schema.arranged(X, table_of(X, min_rows=1))
        validate_data(self, frame, reset=False, skip_check_array=True)
        used = [name for name in self._model.columns.used if name in self._schema.kinds]
        features, group = self._schema.read(frame, used)
        if self._own:
            features[SCORE] = self._own.scores(frame)
        for note in self._model.out_of_range(features):
            warnings.warn(note, stacklevel=2)
        scores = self._model.scores(features, group)
        return np.where(self.classes_ == self.pos_label_, scores[:, None], 1 - scores[:, None])

    def predict(self, X: Any) -> np.ndarray:
        """Each row's label: the one with the higher score."""
        higher = self.predict_proba(X).argmax(axis=1)
        return self.classes_[higher]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags

    def _positive(self, classes: np.ndarray) -> int:
        """The position of the favourable label."""
        labels = binary_labels({"y": (both := pd.Series(classes))}, self.pos_label)
        if labels.negative is None:
            raise InputError(f"y has one label, spelt as `{classes[0]}` and as `{classes[1]}`.")
        if labels.guessed and self.criterion == "equal_opportunity":
            warnings.warn(
                f"`{labels.positive}` was assumed to be the favourable outcome, as it sorts last, "
                "so equal opportunity is enforced among the rows that have it. Set pos_label to "
                f"`{labels.negative}` or `{labels.positive}`.",
                stacklevel=3,
            )
        return int(labels.encode(both).argmax())

    def _goal(self) -> Goal:
        return Goal(
            criterion=self.criterion,
            max_gap=float(self.max_gap),
            objective=self.objective,
            flag_rate=self.flag_rate and float(self.flag_rate),
            cost_ratio=self.cost_ratio and float(self.cost_ratio),
            min_ratio=self.min_ratio and float(self.min_ratio),
        )

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _student(self, l2: float, seed: int) -> Student:
        if self.estimator is None:
            return LogisticStudent(l2=l2)
        student = clone(self.estimator)
        unseeded = [
            name
            for name, value in student.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        student.set_params(**dict.fromkeys(unseeded, seed))  # a FrozenEstimator's returns None
        return SklearnStudent(student)


def _refuse(arguments: dict[str, Any]) -> None:
    if arguments.pop("sample_weight", None) is not None:
        raise InputError(
            "GFTClassifier.fit does not support sample_weight: the teacher chooses the rows' "
            "weights itself. Repeat or resample the rows instead. To weigh the two labels equally, "
            "set objective='balanced_error'."
        )
    if arguments:
        raise TypeError(f"fit() got an unexpected keyword argument {next(iter(arguments))!r}")
