"""Generative fairness teaching as a scikit-learn classifier."""

import warnings
from dataclasses import asdict, replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fairteach.data.reading import Reading
from fairteach.data.schema import Schema, classes_of, raw_table_of, table_of
from fairteach.data.settings import MIN_GROUP, Dialect
from fairteach.data.spelling import TEXT, plain
from fairteach.data.storage import Container
from fairteach.errors import InputError
from fairteach.fit import cautions, stored
from fairteach.fit.arguments import FitRows
from fairteach.fit.calibration import log_odds
from fairteach.fit.fitting import fit_model, fit_without_group
from fairteach.fit.model import Inputs
from fairteach.fit.options import EstimatorOptions
from fairteach.fit.pairs import UserScores
from fairteach.fit.settings import L2, ObjectiveName, TeacherName
from fairteach.fit.students import LogisticStudent, SklearnStudent, Student, weight_argument
from fairteach.fit.user_model import SCORE, UserModel
from fairteach.metrics.criteria import CriterionName, gap
from fairteach.metrics.sampling import Sampling

NO_GROUP = (
    "No group was given, so the student is not taught to be fair. Set group_columns, or pass "
    "sensitive_features to fit."
)


class GFTClassifier(ClassifierMixin, BaseEstimator):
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
    classes_ : ndarray of shape (2,)
        The labels, sorted. The columns of `predict_proba` follow them, whatever `pos_label` is.
    pos_label_ : label
        The one that was taken as favourable.
    objective_ : {"error", "balanced_error"}
        The objective that was taken.
    hidden_columns_ : list of str
        The columns of X that the student never sees, as they hold `sensitive_features`.
    groups_ : list of str
        The names of the constrained groups.
    gap_ : float
        The gap on the training rows, cross-fitted unless the student is the default.
    rule_ : DataFrame
        With a linear student, the model as a scorecard.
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
    __metadata_request__fit: ClassVar[dict[str, bool]] = {
        "sensitive_features": True,
        "groups": True,
    }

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
            Two labels, of any type.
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
        goal = options.goal
        frame = table_of(X, min_rows=2)
        classes, positions = classes_of(y)
        validate_data(self, frame, reset=True, skip_check_array=True)
        schema = Schema.fit(X, frame, options.group_columns)
        fixed = [schema.name(column) for column in options.fixed]
        if fixed_groups := set(fixed) & set(schema.groups):
            raise InputError(f"`{min(fixed_groups)}` gives the group, so it cannot be fixed.")
        rows = FitRows.of(X, frame, y, positions, sensitive_features, sample_weight, groups)

        raw = raw_table_of(X, rows.frame)
        group = rows.group(raw, schema)
        repeats = rows.repeats(raw, schema, group)
        sampling = Sampling.of(repeats.unit, rows.weight)
        features = raw.features(name for name in schema.features if name not in repeats.identifiers)
        label = rows.label
        label_kind = options.label_kind(classes)
        hidden, hiding_notes = rows.copies_of_group(features)
        features = features.drop(columns=hidden)
        kinds = raw.kinds(features)
        hiding_notes += map(cautions.names_people, repeats.identifiers)

        seed = self._seed()
        student = self._student(seed)
        named = classes[label]
        unseen = [*hidden, *repeats.identifiers]
        user_model = self._fit_user_model(student, schema, rows.frame, named, unseen, sampling)
        score = SCORE if user_model else None
        user_scores = None
        if user_model:
            cells = rows.frame.rename(columns=str)
            score_cells = user_model.cross_fitted(rows.frame, named, group, sampling)
            features[SCORE] = score_cells(cells)
            user_scores = UserScores(cells, cells[schema.groups].astype(TEXT), score_cells)

        if group is None:
            model, self.objective_, notes = fit_without_group(
                features[[SCORE]] if user_model else features,
                label,
                goal,
                student=student,
                score=score,
                kinds=kinds,
                label_kind=label_kind,
                chooses_objective=options.chooses_objective,
                sampling=sampling,
            )
            notes = [NO_GROUP, *notes]
            self.gap_ = np.nan
        else:
            fit = fit_model(
                features,
                label,
                group,
                goal,
                student=student,
                sees_group=bool(schema.groups),
                min_group=options.min_group,
                seed=seed,
                teacher=options.teacher,
                score=score,
                kinds=kinds,
                label_kind=label_kind,
                chooses_objective=options.chooses_objective,
                fixed=fixed,
                user_scores=user_scores,
                sampling=sampling,
            )
            model = fit.model
            notes = [*hiding_notes, *fit.warnings]
            self.objective_ = fit.objective
            self.gap_ = float(gap(fit.counts, goal.criterion))

        inputs = Inputs(Reading.of(raw), schema.groups)
        model = replace(model, inputs=inputs, label=f"{_name_of(y)}={classes[1]}")
        self._model = model.remembering(features, group, np.full(len(label), True))
        self._schema = schema
        self._user_model = user_model
        self.classes_ = classes
        self.pos_label_ = label_kind.classes[label_kind.favourable]
        self.hidden_columns_ = hidden
        self.groups_ = model.groups
        for note in [*cautions.unread_cells(raw), *notes]:
            warnings.warn(note, stacklevel=2)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Decide on each row: one of `classes_`.

        X is read as it was in `fit`, whatever the order of its named columns and their types.
        Rows in which a column has become largely unknown, unreadable or missing are refused, and
        single odd values get one warning in all.
        """
        scores = self._scores(X)
        return self.classes_[self._model.kind.decide_scores(scores)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give each row's calibrated probability of each of `classes_`, as [row, class].

        The decision is not a cut at one half of it, since the limits and the costs move the cut.
        """
        scores = self._scores(X)
        probability = self._model.probability(scores)
        assert probability is not None
        return self._model.kind.by_class(probability)

    def decision_function(self, X: Any) -> np.ndarray:
        """Give each row's score as log-odds. Above 0, the decision is the second of `classes_`."""
        return log_odds(self._scores(X))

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

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the folder that `fairteach predict` and `fairteach.load` take.

        It holds no code and no training row. So the student must be the default one, a
        `LogisticRegression` or a `HistGradientBoostingClassifier`.
        """
        check_is_fitted(self, "groups_")
        if self._user_model:
            raise InputError(stored.not_storable(self._user_model.student.classifier))
        stored.save_model(self._model, Path(folder))

    def __getstate__(self) -> dict[str, Any]:
        """Replace the fitted parts by their stored form, which names no class of ours."""
        state = dict(vars(self))
        if "_model" in state:
            container, foreign = stored.to_container(state.pop("_model"))
            user_model = state.pop("_user_model")
            state["_stored"] = {
                "model": container.to_bytes(),
                "student": foreign,
                "schema": asdict(state.pop("_schema")),
                "user_model": user_model and user_model.parts,
            }
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        GFTClassifier.__init__(self)  # a parameter that is newer than the pickle gets its default
        self.__dict__.update(state)
        parts = self.__dict__.pop("_stored", None)
        if parts is None:
            return
        container = Container.from_bytes(parts["model"], stored.FORMAT, "The pickled GFTClassifier")
        self._model = stored.from_container(container, parts["student"])
        self._schema = Schema(**parts["schema"])
        self._user_model = None
        if parts["user_model"]:
            classifier, *rest = parts["user_model"]
            self._user_model = UserModel(SklearnStudent(classifier), self._schema, *rest)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags

    def _scores(self, X: Any) -> np.ndarray:
        features, group = self._read(X)
        return self._model.scores(features, group)

    def _read(self, X: Any) -> tuple[pd.DataFrame, pd.Series | None]:
        check_is_fitted(self, "groups_")
        frame = self._schema.arranged(X, self._with_hidden_columns(table_of(X, min_rows=1)))
        validate_data(self, frame, reset=False, skip_check_array=True)
        frame = frame.set_axis(self._schema.names, axis=1)
        raw, features, group = self._model.read(frame, Dialect(), without=SCORE)
        if self._user_model:
            features[SCORE] = self._user_model.scores(frame)
        for message in self._model.check(raw, features, group):
            warnings.warn(message, stacklevel=4)
        return features, group

    def _with_hidden_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Add blanks for the hidden columns that a frame lacks, since nothing reads them."""
        present = {plain(str(name)) for name in frame}
        absent = [name for name in self.hidden_columns_ if plain(name) not in present]
        if not absent or not hasattr(self, "feature_names_in_"):
            return frame
        return frame.assign(**dict.fromkeys(absent, np.nan))

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    def _student(self, seed: int) -> Student:
        if self.estimator is None:
            return LogisticStudent(l2=L2)
        student = clone(self.estimator)
        unseeded = [
            name
            for name, value in student.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        student.set_params(**dict.fromkeys(unseeded, seed))  # a FrozenEstimator's returns None
        return SklearnStudent(student)

    def _fit_user_model(
        self,
        student: Student,
        schema: Schema,
        frame: pd.DataFrame,
        y: np.ndarray,
        hidden: list[str],
        sampling: Sampling,
    ) -> UserModel | None:
        if not isinstance(student, SklearnStudent):
            return None
        if self.teacher == "mix":
            weight_argument(student.classifier)  # a refusal need not wait for the generator
            return None
        return UserModel.fit(student, schema, frame, y, hidden, sampling.weight)


def _name_of(y: Any) -> str:
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name else "y"
