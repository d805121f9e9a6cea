"""What a fit gives: the model, those to compare it with, and the weighted rows that teach it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from fairteach.data.table import Table
from fairteach.estimator.model import Model

Suits = Literal["student", "logistic", "roughly"]
SUITS: dict[Suits, str] = {
    "student": "Fitted with these weights, the student learns this model.",
    "logistic": "The weights suit a logistic regression, which learns its own fair rule from "
    "them. They do not teach this model, and may not make another learner fair.",
    "roughly": "The weights only make the label independent of the group. Any learner can take "
    "them, but they do not teach this model, and hold no tolerance.",
}


@dataclass(frozen=True)
class TrainingSet:
    """The two halves of taught.csv. They have the same index, and are in the order of `row`."""

    features: pd.DataFrame
    """As prepared: no gaps, and rare categories taken together."""
    about: pd.DataFrame
    """`row`, `group`, `label` (the user's), `counterfactual` (0 or 1) and `weight` (above 0)."""
    suits: Suits
    """Which learner the weights are for. `SUITS` says it in a sentence or two."""


@dataclass(frozen=True)
class Taught:
    model: Model
    """`model.scores(features, group)` above 0.5 predict 1. See also `model.probability`."""
    plain: Model
    """The same student at the same objective, flag rate or cost ratio, with no constraint.

    For a given score, it is the best single cut-off for everybody.
    """
    rows: Table
    """The rows of the constrained groups, as the student sees them. Label 1 is the favourable."""
    counts: np.ndarray
    """The model's [group, label, prediction] on `rows`, cross-fitted unless it is linear."""
    warnings: list[str]
    at: Callable[[float], Model]
    """The model at another `max_gap`. `direct` needs a fraction of a fit, `mix` a new search."""
    training_set: Callable[[], TrainingSet]
    """Computed when it is called."""
    mix: np.ndarray | None = None
    """[group, label, version], by the user's labels. `direct` has none."""
    versions: list[pd.DataFrame] = field(default_factory=list)
    """`rows` in each group. `direct` has none: `fitting.counterfactuals` can make them."""
