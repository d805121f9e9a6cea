"""The options of `fairteach.teach` and of `GFTClassifier`, and the check of their types.

Each field's description ends the sentence "It must be ...". `Goal` checks the limits' values.
"""

from collections.abc import Mapping, Set
from numbers import Integral, Real
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_scalar
from pydantic import BaseModel, BeforeValidator, Field, InstanceOf, ValidationError, field_validator

from fairteach.data.settings import Dialect, dialect_of
from fairteach.errors import InputError
from fairteach.fit.settings import MAX_GAP, Goal, ObjectiveName, StudentName, TeacherName
from fairteach.metrics.criteria import TEACHABLE, CriterionName, Task, criterion_named
from fairteach.metrics.inputs import refuse_options
from fairteach.metrics.labels import TwoClasses, binary_labels


def _as(plain: type, kind: type) -> BeforeValidator:
    """Take NumPy's numbers too, but not "30". pydantic checks bounds on plain numbers alone."""
    return BeforeValidator(lambda value: plain(value) if isinstance(value, kind) else None)


def listed(names: Any) -> list[Any]:
    """Give a list for None, one name or several."""
    if names is None:
        return []
    return np.atleast_1d(np.asarray(names, dtype=object)).tolist()


Whole = Annotated[int, _as(int, Integral)]
Number = Annotated[float, _as(float, Real)]
Seed = Annotated[Whole, Field(ge=0, lt=2**32)]
Names = Annotated[list[str], BeforeValidator(listed)]
COLUMN = "None, or a column's name"
COLUMNS = "None, a column's name, or a list of those"
FOR_TWO_CLASSES = [
    *("flag_rate", "cost_ratio", "min_ratio", "max_flips"),
    *("favourable", "pos_label", "reference"),
]


class FitOptions(BaseModel, frozen=True):
    """What `teach` and the estimator share."""

    criterion: CriterionName | None = Field(description=" or ".join(map(repr, TEACHABLE)))
    objective: ObjectiveName = Field(description="'auto', 'error' or 'balanced_error'")
    max_gap: Number | None = Field(description="None, or a number from 0 to 1")
    flag_rate: Number | None = Field(description="None, or a share above 0 and under 1")
    cost_ratio: Number | None = Field(description="None, or a number from 0.0001 to 10,000")
    min_ratio: Number | None = Field(description="None, or a number above 0 and at most 1")
    max_flips: Number | None = Field(description="None, or a share above 0 and at most 1")
    teacher: TeacherName = Field(description="'direct' or 'mix'")
    min_group: Whole = Field(ge=1, description="a whole number, at least 1")

    @classmethod
    def checked(cls, values: Mapping[str, Any], owner: str) -> Self:
        """Take the options of the function or class called `owner`, or name a faulty one."""
        # A grid search over an array of names gives NumPy's strings.
        words = {name: str(value) for name, value in values.items() if isinstance(value, np.str_)}
        try:
            options = cls.model_validate({**values, **words})
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            raise InputError(
                f"The '{name}' parameter of {owner} must be "
                f"{cls.model_fields[name].description}. Got {values[name]!r:.80} instead."
            ) from None
        options.goal  # noqa: B018 (it checks itself, before any data are read)
        return options

    @property
    def goal(self) -> Goal:
        """The limits, and what is to be kept low within them, unless the fit chooses otherwise."""
        usual_gap = MAX_GAP if self.max_flips is None else 1.0
        return Goal(
            criterion=self.criterion or "equalized_odds",
            max_gap=usual_gap if self.max_gap is None else self.max_gap,
            objective="error" if self.objective == "auto" else self.objective,
            flag_rate=self.flag_rate,
            cost_ratio=self.cost_ratio,
            min_ratio=self.min_ratio,
            max_flips=self.max_flips,
        )

    @property
    def chooses_objective(self) -> bool:
        """Whether the fit may take balanced error. A budget or a cost ratio leaves no choice."""
        return self.objective == "auto" and self.flag_rate is None and self.cost_ratio is None

    def for_task(self, task: Task) -> Self:
        """Refuse by name what does not apply to a task, and give its own defaults."""
        if task == "binary":
            return self
        given = {name: getattr(self, name, None) for name in FOR_TWO_CLASSES}
        given["teacher=mix"] = self.teacher == "mix" or None
        refuse_options(task, **{self.spelt(name): value for name, value in given.items()})
        if task == "multiclass":
            if getattr(self, "score", None):
                raise InputError("--score is one column, and so is not for many classes.")
            objective = "error" if self.objective == "auto" else self.objective
            return self.model_copy(update={"objective": objective})
        if self.criterion not in (None, "demographic_parity"):
            raise InputError(
                f"The criterion {self.criterion} is for classes. A number takes demographic_parity."
            )
        if self.objective == "balanced_error":
            raise InputError("The objective balanced_error is for classes, and not for a number.")
        return self.model_copy(update={"criterion": "demographic_parity", "objective": "error"})

    def spelt(self, name: str) -> str:
        """Name an option as its user may have written it."""
        return name


class TeachOptions(FitOptions, frozen=True):
    """The options of `fairteach.teach`, whose docstring explains them."""

    label: str = Field(description="a column's name, or a comparison such as 'y=yes'")
    group: Names = Field(
        min_length=1, description="a column's name, a comparison such as 'age<=25', or a list"
    )
    task: Task | None = Field(description="None, 'binary', 'multiclass' or 'regression'")
    favourable: Annotated[Whole, Field(ge=0, le=1)] | None = Field(description="None, 0 or 1")
    student: StudentName = Field(description="'logistic' or 'boosted_trees'")
    score: str | None = Field(description=COLUMN)
    hide_group: bool = Field(description="True or False")
    drop: Names = Field(description=COLUMNS)
    fixed: Names = Field(description=COLUMNS)
    text: Names = Field(description=COLUMNS)
    split_by: str | None = Field(description=COLUMN)
    baseline: str | None = Field(description="None, a column's name, or a comparison")
    folds: Annotated[Whole, Field(ge=1, le=20)] | None = Field(description="None, or 1 to 20")
    test: Any = Field(description="None, a frame or a path")
    time: str | None = Field(description=COLUMN)
    reference: str | None = Field(description="None, or a group's name as text")
    seed: Seed = Field(description="a whole number from 0 to 2**32 - 1")
    examples: bool = Field(description="True or False")
    embed: str | Path | None = Field(description="None, a model's name on the hub, or a folder")
    sep: str | None = Field(description="None, or one character")
    no_header: bool = Field(description="True or False")
    na: Names = Field(description="None, a word, or a list of words")
    categorical: Names = Field(description=COLUMNS)
    decimal: Literal[".", ","] | None = Field(description="None, '.' or ','")
    encoding: str | None = Field(description="None, or a name such as 'utf-8'")
    sheet: str | int | None = Field(description="None, a sheet's name, or its position from 1")

    @field_validator("group", mode="before")
    @classmethod
    def _is_no_column(cls, value: Any) -> Any:
        """Refuse a column's values in the place of its name."""
        if isinstance(value, pd.Series | pd.DataFrame):
            raise ValueError
        return value

    @classmethod
    def checked(cls, values: Mapping[str, Any], owner: str) -> Self:
        """Take the options, and refuse two ways to hold rows out."""
        options = super().checked(values, owner)
        ways = [name for name in ("test", "time", "folds") if getattr(options, name) is not None]
        if len(ways) > 1:
            raise InputError(
                f"Give --{ways[0]} or --{ways[1]}, not both: each decides which rows are held out."
            )
        return options

    def spelt(self, name: str) -> str:
        """Name an option in both spellings: that of Python, and that of the command."""
        return f"{name} (--{name.replace('_', '-').replace('=', ' ')})"

    @property
    def chooses_split(self) -> bool:
        """Whether the fit may cross-fit unasked. Under `mix`, each fold would train a generator."""
        is_given = self.test is not None or self.time is not None or self.folds is not None
        return not is_given and self.teacher == "direct"

    @property
    def label_kind(self) -> TwoClasses:
        """The two classes, if there are two. Unless it matters, 1 may be left as favourable."""
        return TwoClasses(1 if self.favourable is None else self.favourable)

    @property
    def dialect(self) -> Dialect:
        """How a file is written."""
        return dialect_of(
            self.sep,
            self.no_header,
            self.na,
            self.categorical,
            self.decimal,
            self.encoding,
            self.sheet,
        )


class EstimatorOptions(FitOptions, frozen=True):
    """The parameters of `GFTClassifier`, which scikit-learn's convention leaves to `fit`."""

    estimator: Any = Field(
        description="None, or a classifier with predict_proba or decision_function, such as "
        "LogisticRegression()"
    )
    group_columns: Any = Field(description="None, a column's name or position, or a list of those")
    fixed: Any = Field(description="None, a column's name or position, or a list of those")
    pos_label: Any = Field(description="None, or one of the two labels")
    random_state: Seed | InstanceOf[np.random.RandomState] | None = Field(
        description="None, a whole number from 0 to 2**32 - 1, or a RandomState"
    )

    def label_kind(self, classes: np.ndarray) -> TwoClasses:
        """Find which of the two labels is favourable and which is flagged, or ask for `pos_label`.

        As in the command, a budget and costs speak of 1 or yes, whichever label is favourable.
        """
        both = pd.Series(classes)
        by_custom = binary_labels({"y": both})
        if by_custom.negative is None:
            raise InputError(f"y has one label, spelt as `{classes[0]}` and as `{classes[1]}`.")
        needs = {"min_ratio": self.min_ratio is not None}
        if by_custom.guessed:
            needs["flag_rate"] = self.flag_rate is not None
            needs["cost_ratio"] = self.cost_ratio is not None
            criterion = criterion_named(self.goal.criterion)
            needs[criterion.name] = criterion.depends_on_favourable
        for name, is_needed in needs.items():
            if is_needed and self.pos_label is None:
                raise InputError(
                    f"The result of {name} turns on which label is the favourable outcome. Set "
                    f"pos_label to `{classes[0]}` or `{classes[1]}`."
                )
        favourable = int(binary_labels({"y": both}, self.pos_label).encode(both).argmax())
        flagged = favourable if by_custom.guessed else int(by_custom.encode(both).argmax())
        return TwoClasses(favourable, tuple(classes.tolist()), flagged)

    @field_validator("estimator")
    @classmethod
    def _is_a_student(cls, value: Any) -> Any:
        scores = hasattr(value, "predict_proba") or hasattr(value, "decision_function")
        usable = scores and hasattr(value, "fit") and hasattr(value, "get_params")
        if value is not None and (isinstance(value, type) or not usable):
            raise ValueError
        return value

    @field_validator("group_columns", "fixed")
    @classmethod
    def _names_columns(cls, value: Any) -> list[Any]:
        if isinstance(value, Mapping | Set) or np.ndim(value) > 1:
            raise ValueError
        if is_list_like(value) and not hasattr(value, "__len__"):  # one fit would use it up
            raise ValueError
        for name in listed(value):
            if isinstance(name, bool) or not isinstance(name, str | Integral):
                raise ValueError
        return listed(value)

    @field_validator("pos_label")
    @classmethod
    def _is_one_value(cls, value: Any) -> Any:
        if not is_scalar(value):
            raise ValueError
        return value


class RegressorOptions(EstimatorOptions, frozen=True):
    """The parameters of `GFTRegressor`."""

    estimator: Any = Field(description="None, or a regressor such as Ridge()")

    @classmethod
    def of(cls, parameters: Mapping[str, Any], owner: str) -> Self:
        """Check the parameters. A regressor lacks those that are for classes."""
        absent = dict.fromkeys([*FOR_TWO_CLASSES, "fixed"], None)
        usual = {**absent, "objective": "auto", "teacher": "direct"}
        return cls.checked(usual | dict(parameters), owner).for_task("regression")

    @field_validator("estimator")
    @classmethod
    def _is_a_student(cls, value: Any) -> Any:
        usable = all(hasattr(value, name) for name in ("fit", "predict", "get_params"))
        is_classifier = hasattr(value, "predict_proba") or hasattr(value, "decision_function")
        if value is not None and (isinstance(value, type) or is_classifier or not usable):
            raise ValueError
        return value
