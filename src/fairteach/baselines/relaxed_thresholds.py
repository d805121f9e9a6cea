"""The most accurate random choice among thresholds for each group, within a tolerance."""

from dataclasses import dataclass
from itertools import permutations
from typing import Any, Self

import numpy as np
from scipy.optimize import linprog
from sklearn.base import clone
from sklearn.metrics import roc_curve
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from fairteach.metrics.classification import STRATA, SUMMED, Criterion


@dataclass
class RelaxedThresholds:
    """The thresholds are chosen on cross-fitted scores, since a flexible student overfits."""

    estimator: Any
    fairness: Criterion
    tolerance: float = 0.05
    balanced: bool = False

    def fit(self, x: np.ndarray, y: np.ndarray, sensitive_features: np.ndarray) -> Self:
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        scores = cross_val_predict(self.estimator, x, y, cv=folds, method="predict_proba")[:, 1]
        self.rules = best_rules(
            scores, y, sensitive_features, self.fairness, self.tolerance, self.balanced
        )
        self.fitted = clone(self.estimator).fit(x, y)
        return self

    def predict_proba(self, x: np.ndarray, sensitive_features: np.ndarray) -> np.ndarray:
        scores, chance = self.fitted.predict_proba(x)[:, 1], np.zeros(len(x))
        for group, threshold, share in self.rules:
            chance += share * ((sensitive_features == group) & (scores >= threshold))
        return np.column_stack([1 - chance, chance]).clip(0, 1)

    def predict(
        self, x: np.ndarray, sensitive_features: np.ndarray, random_state: int
    ) -> np.ndarray:
        chance = self.predict_proba(x, sensitive_features)[:, 1]
        return (np.random.default_rng(random_state).random(len(x)) < chance).astype(int)


def best_rules(
    scores: np.ndarray,
    label: np.ndarray,
    group: np.ndarray,
    criterion: Criterion,
    tolerance: float,
    balanced: bool = False,
) -> list[tuple[Any, float, float]]:
    """(group, threshold, probability), from a linear program over the points of the ROC curves."""
    groups, strata, curves = np.unique(group), STRATA[criterion], []
    for code, name in enumerate(groups):
        sizes = np.bincount(label[group == name], minlength=2)
        fpr, tpr, cuts = roc_curve(label[group == name], scores[group == name])
        cuts[-1] = -np.inf
        errors = sizes / (2 * np.bincount(label) if balanced else len(label)) @ [fpr, 1 - tpr]
        rates = (strata * sizes) @ [fpr, tpr] / (strata @ sizes)[:, None]
        curves.append((np.full(len(cuts), code), cuts, errors, rates))
    owner, cuts, errors, rates = (np.concatenate(part, -1) for part in zip(*curves, strict=True))

    # The variables: each point's probability, then each stratum's spread.
    member, spreads = (owner == np.arange(len(groups))[:, None]).astype(float), np.eye(len(strata))
    within = [np.hstack([rates * (a - b), -spreads]) for a, b in permutations(member, 2)]
    limited = np.ones((1, len(strata))) if criterion == SUMMED else spreads
    bounds = np.vstack([*within, np.pad(limited, [(0, 0), (len(cuts), 0)])])
    shares = linprog(
        np.pad(errors, (0, len(strata))),
        A_ub=bounds,
        b_ub=np.pad(np.full(len(limited), tolerance), (len(bounds) - len(limited), 0)),
        A_eq=np.pad(member, [(0, 0), (0, len(strata))]),
        b_eq=np.ones(len(groups)),
    ).x[: len(cuts)]
    return [(groups[owner[n]], cuts[n], shares[n]) for n in np.flatnonzero(shares > 1e-12)]
