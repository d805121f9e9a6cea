"""A student that reads the user's columns itself: a `Pipeline`, or a model that is fitted already.

Its score becomes one more column, which `direct` mends like any other model's.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from fairteach.data.schema import Schema
from fairteach.errors import InputError
from fairteach.fit.basis import FOLDS
from fairteach.fit.constraints import folds
from fairteach.fit.students import SklearnStudent

SCORE = "(the student's score)"


@dataclass(frozen=True)
class OwnModel:
    student: SklearnStudent
    schema: Schema
    columns: list[Hashable]

    @classmethod
    def fit(
        cls, student: SklearnStudent, schema: Schema, X: pd.DataFrame, y: np.ndarray
    ) -> Self | None:
        """None for a student that is to get numbers from us, with no text and no gaps.

        That is one with no steps of its own, or a `Pipeline` whose steps cannot read X.
        """
        classifier = student.classifier
        parts = [classifier, *classifier.get_params().values()]
        insists = any(isinstance(part, FrozenEstimator | ColumnTransformer) for part in parts)
        if not insists and not any(isinstance(part, Pipeline) for part in parts):
            return None
        own = cls(student, schema, _columns_of(classifier, schema))
        try:
            return replace(own, student=student.fit_rows(own._given(X), y))
        except (ValueError, TypeError):
            if insists:
                raise
            return None

    def scores(self, X: pd.DataFrame) -> np.ndarray:
        return self.student.scores(self._given(X)).astype(float)

    def cross_fitted(self, X: pd.DataFrame, y: np.ndarray, group: pd.Series | None) -> np.ndarray:
        """By copies that have not seen the row. A frozen model's copy is the model itself."""
        codes = np.zeros(len(y)) if group is None else pd.factorize(group)[0]
        scores = np.empty(len(y))
        for held in folds(pd.factorize(y)[0], codes, FOLDS):
            copy = self.student.fit_rows(self._given(X[~held]), y[~held])
            try:
                scores[held] = copy.scores(self._given(X[held]))
            except ValueError as error:
                raise InputError(
                    f"The student cannot score rows that it has not seen, as cross-fitting needs: "
                    f"{error}. If a category is rare, give its encoder handle_unknown='ignore'."
                ) from error
        return scores

    def _given(self, X: pd.DataFrame) -> Any:
        X = X.set_axis(self.schema.names, axis=1)[self.columns]
        nameless = isinstance(self.student.classifier, FrozenEstimator) and not hasattr(
            self.student.classifier, "feature_names_in_"
        )
        return X if self.schema.named and not nameless else X.to_numpy()


def _columns_of(classifier: Any, schema: Schema) -> list[Hashable]:
    """A fitted model gets those that it was fitted on. X may hold the group besides."""
    if not isinstance(classifier, FrozenEstimator):
        return schema.names
    if schema.named and hasattr(classifier, "feature_names_in_"):
        if missing := [name for name in classifier.feature_names_in_ if name not in schema.names]:
            raise InputError(f"The fitted model reads the column `{missing[0]}`, and X lacks it.")
        return list(classifier.feature_names_in_)
    features = [name for name in schema.names if str(name) not in schema.groups]
    return (
        features if getattr(classifier, "n_features_in_", None) == len(features) else schema.names
    )
