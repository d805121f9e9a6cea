"""A student that reads the user's columns itself: a `Pipeline`, or a model that is fitted already.

Its score becomes one more column, or one for each of many classes, and is then mended.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from fairteach.data.schema import Schema
from fairteach.errors import InputError
from fairteach.fit.basis import FOLDS
from fairteach.fit.priced import outputs_of
from fairteach.fit.students import SklearnStudent
from fairteach.metrics.kinds import LabelKind, ManyClasses
from fairteach.metrics.labels import TwoClasses
from fairteach.metrics.sampling import Sampling

SCORE = "(the student's score)"


@dataclass(frozen=True)
class UserModel:
    """A student that gets X as the user gave it, and the columns of X that it reads."""

    student: SklearnStudent
    schema: Schema
    kind: LabelKind
    columns: list[Hashable]
    stand_ins: pd.DataFrame
    """One row of the columns that hold a hidden group. The classifier gets it for every row.

    It cannot do without them, since it may select its columns by name or by position.
    """

    @classmethod
    def fit(
        cls,
        student: SklearnStudent,
        schema: Schema,
        kind: LabelKind,
        X: pd.DataFrame,
        y: np.ndarray,
        hidden: list[str],
        weight: np.ndarray | None,
    ) -> Self | None:
        """Fit the student on X, or give None if it needs numbers from us, with no text or gaps.

        That is a student with no steps of its own, or a `Pipeline` whose steps cannot read X.
        """
        classifier = student.classifier
        parts = [classifier, *classifier.get_params().values()]
        must_read_x = any(isinstance(part, FrozenEstimator | ColumnTransformer) for part in parts)
        if not must_read_x and not any(isinstance(part, Pipeline) for part in parts):
            return None
        stand_ins = pd.DataFrame(index=range(1))
        for position, name in enumerate(schema.names):
            if str(name) in hidden:
                stand_ins[name] = X.iloc[:, position].mode().head(1)
        unfitted = cls(student, schema, kind, _columns_of(classifier, schema, hidden), stand_ins)
        try:
            return replace(unfitted, student=student.fit_rows(unfitted._its_part(X), y, weight))
        except (ValueError, TypeError):
            if must_read_x:
                raise
            return None

    @property
    def parts(self) -> tuple[Any, ...]:
        """What a pickle holds of it, which names no class of ours."""
        return self.student.classifier, self.columns, self.stand_ins

    @property
    def names(self) -> list[str]:
        """The features that hold its outputs."""
        if isinstance(self.kind, ManyClasses):
            return [f"(the student's score of {name})" for name in self.kind.classes]
        return [SCORE]

    def scores(self, X: pd.DataFrame) -> np.ndarray:
        """Score rows that have the fitted columns, in order."""
        return self._outputs(self.student, self._its_part(X))

    def _outputs(self, student: SklearnStudent, part: Any) -> np.ndarray:
        if isinstance(self.kind, TwoClasses):
            return student.scores(part).astype(float)
        return outputs_of(student.classifier, part, self.kind.classes)

    def cross_fitted(
        self, X: pd.DataFrame, y: np.ndarray, group: pd.Series | None, sampling: Sampling
    ) -> Callable[[pd.DataFrame], np.ndarray]:
        """Fit a copy without each fold of the rows. A frozen model's copy is itself.

        The function that it gives scores rows or versions of them, each by the copy that has not
        seen the row whose position is its index.
        """
        codes = np.zeros(len(y)) if group is None else pd.factorize(group)[0]
        folds = sampling.folds(FOLDS, 0, strata=[pd.factorize(y)[0], codes])
        copies = {}
        for fold in np.unique(folds):
            seen = folds != fold
            part = self._its_part(X[seen])
            copies[fold] = self.student.fit_rows(part, y[seen], sampling.take(seen).weight)

        def score(rows: pd.DataFrame) -> np.ndarray:
            is_binary = isinstance(self.kind, TwoClasses)
            scores = np.empty(len(rows) if is_binary else (len(rows), len(self.names)))
            fold_of_row = folds[rows.index]
            for fold in np.unique(fold_of_row):
                held_out = fold_of_row == fold
                try:
                    part = self._its_part(rows[held_out].reset_index(drop=True))
                    scores[held_out] = self._outputs(copies[fold], part)
                except ValueError as error:
                    raise InputError(
                        "The student cannot score rows that it has not seen, as cross-fitting "
                        f"needs: {error}. If a category is rare, give its encoder "
                        "handle_unknown='ignore'."
                    ) from error
            return scores

        return score

    def _its_part(self, X: pd.DataFrame) -> Any:
        """Select the classifier's columns, as an array if it was fitted without names."""
        X = X.set_axis(self.schema.names, axis=1).copy()
        for name, value in self.stand_ins.items():
            X[name] = value.repeat(len(X)).set_axis(X.index)
        X = X[self.columns]
        if self.schema.flat and not is_numeric_dtype(X.iloc[:, 0]):
            return X.iloc[:, 0]
        classifier = self.student.classifier
        is_frozen = isinstance(classifier, FrozenEstimator)
        if not self.schema.named or (is_frozen and not hasattr(classifier, "feature_names_in_")):
            return X.to_numpy()
        return X


def _columns_of(classifier: Any, schema: Schema, hidden: list[str]) -> list[Hashable]:
    """A fitted model gets those that it was fitted on. X may hold the group besides."""
    if not isinstance(classifier, FrozenEstimator):
        return schema.names
    if schema.named and hasattr(classifier, "feature_names_in_"):
        if missing := [name for name in classifier.feature_names_in_ if name not in schema.names]:
            raise InputError(f"The fitted model reads the column `{missing[0]}`, and X lacks it.")
        return list(classifier.feature_names_in_)
    features = [name for name in schema.names if str(name) not in [*schema.groups, *hidden]]
    if getattr(classifier, "n_features_in_", None) == len(features):
        return features
    return schema.names
