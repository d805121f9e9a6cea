"""What `GFTClassifier` and `GFTRegressor` share: reading X, the fit, and the stored form."""

import warnings
from dataclasses import asdict, replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fairteach.data.reading import Reading
from fairteach.data.schema import Schema, raw_table_of, table_of
from fairteach.data.settings import Dialect
from fairteach.data.spelling import TEXT, plain
from fairteach.data.storage import Container
from fairteach.errors import InputError
from fairteach.fit import cautions, stored
from fairteach.fit.arguments import FitRows
from fairteach.fit.dual_fitting import DualFit
from fairteach.fit.fitting import fit_model, fit_without_group
from fairteach.fit.model import Inputs
from fairteach.fit.options import EstimatorOptions
from fairteach.fit.pairs import UserScores
from fairteach.fit.settings import L2
from fairteach.fit.students import LogisticStudent, SklearnStudent, Student, weight_argument
from fairteach.fit.user_model import SCORE, UserModel
from fairteach.metrics.criteria import gap
from fairteach.metrics.kinds import LabelKind
from fairteach.metrics.labels import TwoClasses
from fairteach.metrics.sampling import Sampling

NO_GROUP = (
    "No group was given, so the student is not taught to be fair. Set group_columns, or pass "
    "sensitive_features to fit."
)


class TaughtEstimator(BaseEstimator):
    """An estimator whose fitted form is a `Model`."""

    estimator: Any
    group_columns: Any
    random_state: Any

    __metadata_request__fit: ClassVar[dict[str, bool]] = {
        "sensitive_features": True,
        "groups": True,
    }

    def _fit(
        self, X: Any, rows: FitRows, options: EstimatorOptions, kind: LabelKind, label_name: str
    ) -> None:
        """Teach the student on rows whose labels are of this kind."""
        schema = Schema.fit(X, rows.frame, options.group_columns)
        fixed = [schema.name(column) for column in options.fixed]
        if fixed_groups := set(fixed) & set(schema.groups):
            raise InputError(f"`{min(fixed_groups)}` gives the group, so it cannot be fixed.")
        raw = raw_table_of(X, rows.frame)
        group = rows.group(raw, schema)
        repeats = rows.repeats(raw, schema, group)
        sampling = Sampling.of(repeats.unit, rows.weight)
        features = raw.features(name for name in schema.features if name not in repeats.identifiers)
        hidden, notes = rows.copies_of_group(features)
        features = features.drop(columns=hidden)
        kinds = raw.kinds(features)
        notes += map(cautions.names_people, repeats.identifiers)

        seed = self._seed()
        student = self._student(seed)
        y = kind.named(rows.label.to_numpy())
        user_model = None
        if isinstance(student, SklearnStudent) and options.teacher == "mix":
            weight_argument(student.classifier)  # a refusal need not wait for the generator
        elif isinstance(student, SklearnStudent):
            unseen = [*hidden, *repeats.identifiers]
            user_model = UserModel.fit(
                student, schema, kind, rows.frame, y, unseen, sampling.weight
            )
        user_scores = None
        scores = user_model.names if user_model else []
        if user_model:
            cells = rows.frame.rename(columns=str)
            score_cells = user_model.cross_fitted(rows.frame, y, group, sampling)
            features[scores] = score_cells(cells).reshape(len(cells), -1)
            user_scores = UserScores(cells, cells[schema.groups].astype(TEXT), score_cells)

        shared: dict[str, Any] = {"student": student, "kinds": kinds, "sampling": sampling}
        of_groups: dict[str, Any] = {
            "sees_group": bool(schema.groups),
            "min_group": options.min_group,
        }
        if not isinstance(kind, TwoClasses):
            dual = DualFit(
                features,
                rows.label,
                group,
                options.goal,
                label_kind=kind,
                scores=scores,
                **shared,
                **of_groups,
            )
            model = dual.model
            self.objective_ = dual.objective
            notes_of_fit = dual.warnings
            self.gap_ = np.nan if group is None else dual.terms.gap(dual.tally()).value
        elif group is None:
            model, self.objective_, notes_of_fit = fit_without_group(
                features[scores] if scores else features,
                rows.label,
                options.goal,
                score=SCORE if scores else None,
                label_kind=kind,
                chooses_objective=options.chooses_objective,
                **shared,
            )
            self.gap_ = np.nan
        else:
            fit = fit_model(
                features,
                rows.label,
                group,
                options.goal,
                seed=seed,
                teacher=options.teacher,
                score=SCORE if scores else None,
                label_kind=kind,
                chooses_objective=options.chooses_objective,
                fixed=fixed,
                user_scores=user_scores,
                **shared,
                **of_groups,
            )
            model = fit.model
            self.objective_ = fit.objective
            notes_of_fit = fit.warnings
            self.gap_ = float(gap(fit.counts, options.goal.criterion))

        model = replace(model, inputs=Inputs(Reading.of(raw), schema.groups), label=label_name)
        self._model = model.remembering(features, group, np.full(len(features), True))
        self._schema = schema
        self._user_model = user_model
        self.hidden_columns_ = hidden
        self.groups_ = model.groups
        notes = [NO_GROUP] if group is None else notes
        for note in [*cautions.unread_cells(raw), *notes, *notes_of_fit]:
            warnings.warn(note, stacklevel=3)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the folder that `fairteach predict` and `fairteach.load` take.

        It holds no code and no training row. So the student must be the default one,
        scikit-learn's histogram boosting or, of two classes, a `LogisticRegression`.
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
        type(self).__init__(self)  # a parameter that is newer than the pickle gets its default
        self.__dict__.update(state)
        parts = self.__dict__.pop("_stored", None)
        if parts is None:
            return
        source = f"The pickled {type(self).__name__}"
        container = Container.from_bytes(parts["model"], stored.FORMAT, source)
        self._model = stored.from_container(container, parts["student"])
        self._schema = Schema(**parts["schema"])
        self._user_model = None
        if parts["user_model"]:
            classifier, *rest = parts["user_model"]
            self._user_model = UserModel(
                SklearnStudent(classifier), self._schema, self._model.kind, *rest
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _scores(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Give the rows as they are encoded, and their scores."""
        features, group = self._read(X)
        matrix = self._model.matrix(features, group)
        return matrix, self._model.matrix_scores(matrix)

    def _read(self, X: Any) -> tuple[pd.DataFrame, pd.Series | None]:
        check_is_fitted(self, "groups_")
        frame = self._schema.arranged(X, self._with_hidden_columns(table_of(X, min_rows=1)))
        validate_data(self, frame, reset=False, skip_check_array=True)
        frame = frame.set_axis(self._schema.names, axis=1)
        scores = self._user_model.names if self._user_model else []
        raw, features, group = self._model.read(frame, Dialect(), without=scores)
        if self._user_model:
            features[scores] = self._user_model.scores(frame).reshape(len(frame), -1)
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


def name_of_label(y: Any) -> str:
    """Give the name of a Series, or else `y`."""
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name else "y"
