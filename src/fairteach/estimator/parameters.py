"""The check of `GFTClassifier`'s parameters, which scikit-learn's convention leaves to `fit`."""

from collections.abc import Mapping, Set
from numbers import Integral, Real
from typing import Annotated, Any

import numpy as np
from pandas.api.types import is_list_like, is_scalar
from pydantic import BaseModel, BeforeValidator, Field, InstanceOf, ValidationError, field_validator

from fairteach.errors import InputError
from fairteach.metrics.classification import Notion, Objective
from fairteach.teaching.settings import TeacherName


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
    criterion: Notion = Field(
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
