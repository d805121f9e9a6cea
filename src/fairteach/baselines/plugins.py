"""Fits and applies anyone's estimator. It is given only what its signatures ask for."""

import importlib
import inspect
from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from fairteach.baselines.settings import MethodSettings
from fairteach.data.table import Table
from fairteach.errors import InputError


class Predicted(NamedTuple):
    prediction: np.ndarray
    score: np.ndarray
    random: bool
    """Whether a second call, with another seed, predicted otherwise."""
    needs_group: bool


def load_class(spec: MethodSettings) -> Any:
    module, _, name = str(spec.estimator).partition(":")
    try:
        kind = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"Cannot load {spec.estimator}: {error}. Correct `estimator`.") from error
    names = [*spec.parameters, *filter(None, [spec.tolerance])]
    try:
        inspect.signature(kind).bind_partial(**dict.fromkeys(names))
    except TypeError as error:
        raise InputError(
            f"{spec.estimator} {error}. Correct `parameters` or `tolerance` in its entry."
        ) from error
    return kind


def takes(function: Callable[..., Any], name: str) -> bool:
    return name in inspect.signature(function).parameters


class MethodRows(NamedTuple):
    x: np.ndarray
    table: Table


def fit(kind: Any, parameters: dict[str, Any], offered: dict[str, Any], known: MethodRows) -> Any:
    """`offered` has `estimator`, `fairness`, `balanced` and `random_state`, for a class to name."""
    seed, groups = offered["random_state"], {"sensitive_features": known.table.group}
    np.random.seed(seed)  # noqa: NPY002, for a method that draws from NumPy's global state
    model = kind(**(deepcopy(_accepted(kind, offered)) | parameters))
    model.fit(known.x, known.table.label, **_accepted(model.fit, groups, by_keywords=True))
    return model


def run(
    kind: Any,
    parameters: dict[str, Any],
    offered: dict[str, Any],
    known: MethodRows,
    new: MethodRows,
    *,
    sees_group: bool,
) -> Predicted:
    return predict(fit(kind, parameters, offered, known), new, offered["random_state"], sees_group)


def run_each(
    kind: Any,
    parameters: dict[str, Any],
    changes: list[dict[str, Any]],
    offered: dict[str, Any],
    known: MethodRows,
    new: MethodRows,
    *,
    sees_group: bool,
) -> list[Predicted]:
    """The points of a curve. Our own classes have `fit_each`, which shares work between them."""
    if "fit_each" in vars(kind) and kind.__module__.startswith("fairteach."):
        first = kind(**(_accepted(kind, offered) | parameters))
        models = first.fit_each(known.x, known.table.label, known.table.group, changes)
        return [predict(model, new, offered["random_state"], sees_group) for model in models]
    given = offered, known, new
    return [run(kind, parameters | change, *given, sees_group=sees_group) for change in changes]


def decide(model: Any, x: np.ndarray, group: np.ndarray, seed: int) -> np.ndarray:
    """Its predictions, with the same random numbers at every call."""
    np.random.seed(seed)  # noqa: NPY002
    extras = {"sensitive_features": group, "random_state": seed}
    return np.asarray(model.predict(x, **_accepted(model.predict, extras)))


def predict(model: Any, new: MethodRows, seed: int, sees_group: bool) -> Predicted:
    def apply(function: Callable[..., Any], random_state: int) -> np.ndarray:
        extras = {"sensitive_features": new.table.group, "random_state": random_state}
        return np.asarray(function(new.x, **_accepted(function, extras)))

    prediction = apply(model.predict, seed)
    if prediction.shape != (len(new.x),) or not np.isin(prediction, [0, 1]).all():
        raise InputError(f"{type(model).__name__}.predict must give one 0 or 1 for each row.")
    score = (
        apply(model.predict_proba, seed)[:, 1] if hasattr(model, "predict_proba") else prediction
    )
    random = not np.array_equal(prediction, apply(model.predict, seed ^ 1))
    return Predicted(
        prediction, score, random, sees_group or takes(model.predict, "sensitive_features")
    )


def _accepted(
    function: Callable[..., Any], values: dict[str, Any], by_keywords: bool = False
) -> dict[str, Any]:
    """scikit-learn's own `**fit_params` are for its inner estimators, and refuse the group."""
    kinds = [parameter.kind for parameter in inspect.signature(function).parameters.values()]
    anything = by_keywords and inspect.Parameter.VAR_KEYWORD in kinds
    anything &= not function.__module__.startswith("sklearn.")
    return {name: value for name, value in values.items() if anything or takes(function, name)}
