"""Generative fairness teaching as a scikit-learn classifier."""

import warnings
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, PositiveInt, ValidationError
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, has_fit_parameter, validate_data

from fairteach.data.settings import MIN_GROUP
from fairteach.data.table import Table
from fairteach.data.tabular.columns import Columns, Numbers
from fairteach.data.tabular.encoder import FeatureEncoder
from fairteach.data.tabular.groups import joint_names
from fairteach.data.tabular.raw_table import RawTable, usual_spelling
from fairteach.data.tabular.selection import as_text
from fairteach.errors import InputError
from fairteach.estimator.fitting import shipped_params, teach
from fairteach.estimator.model import Model
from fairteach.metrics.classification import Notion, Objective, gap
from fairteach.metrics.inputs import as_frame, require_aligned
from fairteach.teaching.settings import Goal
from fairteach.teaching.students.interface import SklearnStudent, Student
from fairteach.teaching.students.logistic import LogisticStudent
from fairteach.teaching.versions import Versions


class _Parameters(BaseModel):
    criterion: Notion
    objective: Objective
    max_gap: float = Field(ge=0, le=1, strict=True)
    min_group: PositiveInt


class GFTClassifier(ClassifierMixin, BaseEstimator):
    """The most accurate student found whose gap between the groups is at most `max_gap`.

    A generator makes a counterfactual of each row for each other group, and a search finds the
    weights on those versions with which the student comes out fair. Predictions are deterministic.

    Parameters
    ----------
    estimator : any classifier whose `fit` takes `sample_weight`. None is a logistic regression.
    group_columns : the columns of X that hold the group, which the student then sees. If the group
        is given to `fit` as `sensitive_features` instead, it does not.
    criterion : "equalized_odds", "equal_opportunity" or "demographic_parity".
    objective : "error" or "balanced_error".
    max_gap : the tolerance, as a difference between two groups' rates.
    min_group : a group with fewer rows, or under a sixth as many of a label, is not constrained.
    random_state : fixes all training.

    Attributes
    ----------
    classes_ : the two labels. The second is the positive one.
    groups_ : the names of the constrained groups.
    gap_ : the gap on the training rows, cross-fitted unless the student is the default.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sensitive_features": True}

    def __init__(
        self,
        estimator: Any = None,
        *,
        group_columns: Any = None,
        criterion: Notion = "equalized_odds",
        objective: Objective = "error",
        max_gap: float = 0.05,
        min_group: int = MIN_GROUP,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.group_columns = group_columns
        self.criterion = criterion
        self.objective = objective
        self.max_gap = max_gap
        self.min_group = min_group
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sensitive_features: Any = None) -> Self:
        """In a DataFrame, columns of text or of dtype `category` are categories."""
        self._check_parameters()
        if y is None:
            raise InputError("GFTClassifier requires y to be passed, but the target y is None.")
        (features, group), label = self._read(X, reset=True), self._label(y)
        indexed = {"X": X, "y": y, "sensitive_features": sensitive_features}
        require_aligned(
            **{name: v for name, v in indexed.items() if isinstance(v, pd.Series | pd.DataFrame)},
            labels=label.to_numpy(),
            rows=range(len(features)),
        )
        sees_group = group is not None
        if group is None and sensitive_features is not None:
            group = joint_names(as_frame(sensitive_features).apply(_text)).reset_index(drop=True)
            require_aligned(X=features, sensitive_features=group)
        elif sensitive_features is not None:
            raise InputError("Give the group as group_columns or as sensitive_features, not both.")
        seed, params = self._seed(), shipped_params()
        student = self._student(params.logistic.l2, seed)
        if group is None:
            return self._fit_without_groups(features, label, student)

        goal = Goal(criterion=self.criterion, max_gap=self.max_gap, objective=self.objective)
        taught = teach(
            features,
            label,
            group,
            goal,
            params,
            student=student,
            sees_group=sees_group,
            min_group=self.min_group,
            seed=seed,
        )
        for warning in taught.warnings:
            warnings.warn(warning, stacklevel=2)
        self._model, self.groups_ = taught.model, list(taught.rows.groups)
        self.gap_ = float(gap(taught.found.counts, self.criterion))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "groups_")
        scores = self._model.scores(*self._read(X, reset=False))
        return np.column_stack([1 - scores, scores])

    def predict(self, X: Any) -> np.ndarray:
        positive = self.predict_proba(X)[:, 1] > 0.5
        return self.classes_[positive.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags

    def _check_parameters(self) -> None:
        try:
            _Parameters.model_validate(self, from_attributes=True)
        except ValidationError as error:
            fault = error.errors()[0]
            message = f"The '{fault['loc'][0]}' parameter is {fault['input']!r}. {fault['msg']}."
            raise InputError(message) from None

    def _read(self, X: Any, *, reset: bool) -> tuple[pd.DataFrame, pd.Series | None]:
        """The features, and the group if X holds it."""
        if isinstance(X, pd.DataFrame):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            least = 2 if reset else 1
            X = validate_data(
                self, X, reset=reset, ensure_all_finite="allow-nan", ensure_min_samples=least
            )
        names = getattr(self, "feature_names_in_", map(str, range(X.shape[1])))
        labels = list((frame := pd.DataFrame(X)).columns)
        frame = frame.set_axis(list(names), axis=1).reset_index(drop=True).infer_objects()
        given = [] if self.group_columns is None else np.atleast_1d(self.group_columns).tolist()
        places = dict(zip(range(len(labels)), frame, strict=True)) | dict(
            zip(labels, frame, strict=True)
        )
        held = [
            places[name] if name in places else RawTable(frame).name(str(name)) for name in given
        ]
        group = joint_names(frame[held].apply(_text)) if held else None
        if reset:
            numeric = frame.select_dtypes("number").columns
            kinds = {name: name in numeric for name in frame.columns.drop(held)}
        else:
            kinds = {n: isinstance(how, Numbers) for n, how in self._model.columns.used.items()}
        typed = {n: _numbers(frame[n]) if kinds[n] else _text(frame[n]) for n in kinds}
        return pd.DataFrame(typed, frame.index), group

    def _label(self, y: Any) -> pd.Series:
        y = column_or_1d(y, warn=True)
        if pd.isna(y).any() or (y.dtype.kind == "f" and np.isinf(y).any()):
            raise InputError("y has a missing or infinite value. Remove those rows.")
        check_classification_targets(y)
        self.classes_, label = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise InputError(
                f"Only binary classification is supported. y has {len(self.classes_)} class(es)."
            )
        return pd.Series(label)

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _student(self, l2: float, seed: int) -> Student:
        if self.estimator is None:
            return LogisticStudent(l2=l2)
        student = clone(self.estimator)
        if not has_fit_parameter(student, "sample_weight"):
            raise InputError(
                f"{type(student).__name__}.fit takes no sample_weight. Choose another."
            )
        unseeded = [
            name
            for name, value in student.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        return SklearnStudent(student.set_params(**dict.fromkeys(unseeded, seed)))

    def _fit_without_groups(
        self, features: pd.DataFrame, label: pd.Series, student: Student
    ) -> Self:
        warnings.warn(
            "No group was given, so the student is not taught to be fair. Set group_columns, or "
            "pass sensitive_features to fit.",
            stacklevel=3,
        )
        columns = Columns.fit(features)
        rows = Table(columns.apply(features), label.to_numpy(), np.zeros(len(label), int), ())
        encoder = FeatureEncoder.fit(rows, sees_group=False)
        x = encoder.matrix(rows.features, rows.group)
        student = student.fit(Versions(x[:, None], rows.label, rows.group), np.ones((1, 2, 1)))
        self._model, self.groups_, self.gap_ = Model(columns, encoder, student, []), [], np.nan
        return self


def _text(values: pd.Series) -> pd.Series:
    return usual_spelling(as_text(values).str.strip())


def _numbers(values: pd.Series) -> pd.Series:
    try:
        numbers = pd.to_numeric(values).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"Column `{values.name}` should hold numbers: {error}") from error
    if np.isinf(numbers).any():
        raise InputError(f"Column `{values.name}` has an infinite value. Make it NaN, or a number.")
    return numbers
