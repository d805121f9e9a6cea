"""Anyone's estimator as a method: its entry under `methods:`, and how it is fitted and applied.

A class is given only what its signatures ask for. docs/methods.md lists what is on offer, and
explains each key of an entry.
"""

import importlib
import inspect
import re
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field, PositiveInt

from fairteach.errors import InputError
from fairteach.fit.settings import StudentName

if TYPE_CHECKING:  # it imports pandas, which reading params.yaml does without
    from fairteach.data.table import Table


@dataclass(frozen=True, kw_only=True)
class MethodSettings:
    """The part of an entry that decides what the method predicts."""

    estimator: str | None = None
    """`package.module:Class`, installed or beside `params.yaml`."""
    parameters: dict[str, Any] = field(default_factory=dict)
    """Further arguments of the class."""
    tolerance: str | None = None
    """The argument that trades error for gap. In the tables it is the data set's `max_gap`, unless
    `parameters` has it."""
    student: StudentName = "logistic"
    """The frontier's panel for a method that is its own student."""


@dataclass(frozen=True, kw_only=True)
class Resources:
    """What a job asks of a cluster."""

    mem_mb: PositiveInt = 2000
    """The memory that it first asks of a cluster."""
    minutes: PositiveInt = 30
    """And the time."""
    gpu: Annotated[int, Field(ge=0)] = 0
    """And the GPUs."""


@dataclass(frozen=True, kw_only=True)
class MethodEntry(MethodSettings):
    """A whole entry under `methods:` in params.yaml."""

    predictions: str | None = None
    """A file, in place of `estimator`."""
    title: str | None = None
    """Its name in tables and figures."""
    tolerances: Annotated[list[float], Field(min_length=1)] | None = None
    """The values of `tolerance` on the frontier, in place of `frontier.tolerances`."""
    datasets: list[str] | None = None
    """Those to run on, if not all. `[]` turns the method off."""
    frontier: bool = True
    """Whether it is on the frontier."""
    scores_only: bool = False
    """Whether an `estimator` runs on images too. Its one feature there is the ensemble's
    cross-fitted logit."""
    resources: Resources = field(default_factory=Resources)

    def __post_init__(self) -> None:
        if bool(self.estimator) == bool(self.predictions):
            raise ValueError("give `estimator` or `predictions`, and not both")
        if self.estimator and not re.fullmatch(r"\w+(\.\w+)*:\w+", self.estimator):
            raise ValueError("write the estimator as package.module:Class")


@dataclass(frozen=True, kw_only=True)
class Point:
    """One fit of an entry. With `aids`, it has the name of a variant in the registry."""

    name: str
    tolerance: float | None = None
    aids: tuple[str, ...] = ()


class MethodRows(NamedTuple):
    """Encoded rows, and the table that has their labels and groups."""

    x: np.ndarray
    table: "Table"


class Predicted(NamedTuple):
    """A method's predictions for new rows, and what it needed to make them."""

    prediction: np.ndarray
    score: np.ndarray
    random: bool
    """Whether a second call, with another seed, predicted otherwise."""
    needs_group: bool


def load_class(spec: MethodSettings) -> Any:
    """Import an entry's class, and check that it takes the entry's parameters."""
    module, _, name = str(spec.estimator).partition(":")
    try:
        method_class = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"Cannot load {spec.estimator}: {error}. Correct `estimator`.") from error
    arguments = dict(spec.parameters)
    if spec.tolerance:
        arguments[spec.tolerance] = None
    try:
        inspect.signature(method_class).bind_partial(**arguments)
    except TypeError as error:
        raise InputError(
            f"{spec.estimator} {error}. Correct `parameters` or `tolerance` in its entry."
        ) from error
    return method_class


def fit(
    method_class: Any, parameters: dict[str, Any], offered: dict[str, Any], known: MethodRows
) -> Any:
    """Build a model and fit it.

    Parameters
    ----------
    method_class : type
        What `load_class` gave.
    parameters : dict
        The entry's own arguments. They override those on offer.
    offered : dict
        The arguments that the class gets if it names them: `estimator`, `our_student`, `fairness`,
        `balanced` and `random_state`. The last must be there.
    known : MethodRows
        The training rows.
    """
    np.random.seed(offered["random_state"])  # noqa: NPY002, for a method that draws from it
    arguments = deepcopy(_named_by(method_class, offered)) | parameters
    model = method_class(**arguments)
    options = {"sensitive_features": known.table.group} if _takes_group(model.fit) else {}
    model.fit(known.x, known.table.label, **options)
    return model


def predict(model: Any, new: MethodRows, seed: int, sees_group: bool) -> Predicted:
    """Apply a fitted model, and find out whether it is random and whether it needs the group.

    `sees_group` says whether the group is among the encoded columns.
    """
    group = new.table.group
    prediction = _apply(model.predict, new.x, group, seed)
    if prediction.shape != (len(new.x),) or not np.isin(prediction, [0, 1]).all():
        raise InputError(f"{type(model).__name__}.predict must give one 0 or 1 for each row.")
    score = prediction
    if hasattr(model, "predict_proba"):
        score = _apply(model.predict_proba, new.x, group, seed)[:, 1]
    with_other_seed = _apply(model.predict, new.x, group, seed ^ 1)
    return Predicted(
        prediction,
        score,
        random=not np.array_equal(prediction, with_other_seed),
        needs_group=sees_group or takes(model.predict, "sensitive_features"),
    )


def decide(model: Any, x: np.ndarray, group: np.ndarray, seed: int) -> np.ndarray:
    """Return a model's predictions, with the same random numbers at every call."""
    np.random.seed(seed)  # noqa: NPY002
    return _apply(model.predict, x, group, seed)


def run(
    method_class: Any,
    parameters: dict[str, Any],
    offered: dict[str, Any],
    known: MethodRows,
    new: MethodRows,
    *,
    sees_group: bool,
) -> Predicted:
    """Fit a model to the known rows, and predict the new ones."""
    model = fit(method_class, parameters, offered, known)
    return predict(model, new, offered["random_state"], sees_group)


def run_each(
    method_class: Any,
    parameters: dict[str, Any],
    changes: list[dict[str, Any]],
    offered: dict[str, Any],
    known: MethodRows,
    new: MethodRows,
    *,
    sees_group: bool,
) -> list[Predicted]:
    """Run the points of a curve, each of which is a change to the parameters.

    Our own classes have `fit_each`, which shares work between the points.
    """
    if "fit_each" in vars(method_class) and method_class.__module__.startswith("fairteach."):
        unfitted = method_class(**(_named_by(method_class, offered) | parameters))
        models = unfitted.fit_each(known.x, known.table.label, known.table.group, changes)
        return [predict(model, new, offered["random_state"], sees_group) for model in models]
    return [
        run(method_class, parameters | change, offered, known, new, sees_group=sees_group)
        for change in changes
    ]


def takes(function: Callable[..., Any], name: str) -> bool:
    """Tell whether a function or a class has a parameter of this name."""
    return name in inspect.signature(function).parameters


def _takes_group(fit: Callable[..., Any]) -> bool:
    if takes(fit, "sensitive_features"):
        return True
    # scikit-learn's own `**fit_params` are for its inner estimators, and refuse the group.
    if fit.__module__.startswith("sklearn."):
        return False
    parameters = inspect.signature(fit).parameters.values()
    return any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters)


def _named_by(function: Callable[..., Any], offered: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in offered.items() if takes(function, name)}


def _apply(function: Callable[..., Any], x: np.ndarray, group: np.ndarray, seed: int) -> np.ndarray:
    offered = {"sensitive_features": group, "random_state": seed}
    return np.asarray(function(x, **_named_by(function, offered)))
