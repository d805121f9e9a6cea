"""The lecture's taxonomy of fairness criteria for classifiers.

Each asks that some rates be equal across groups. Its *difference* is the largest spread of any of
them: the least ε of the additive relaxation. Its *ratio* is the smallest lowest-to-highest ratio.
"""

from typing import NamedTuple

import numpy as np

TN, FP, FN, TP = np.eye(4, dtype=int)
RATES = {
    "base_rate": (TP + FN, TN + FP + FN + TP, "row"),
    "positive_rate": (TP + FP, TN + FP + FN + TP, "row"),
    "accuracy": (TP + TN, TN + FP + FN + TP, "row"),
    "tpr": (TP, TP + FN, "row with label {1}"),
    "tnr": (TN, TN + FP, "row with label {0}"),
    "fpr": (FP, TN + FP, "row with label {0}"),
    "fnr": (FN, TP + FN, "row with label {1}"),
    "precision": (TP, TP + FP, "row that is predicted {1}"),
    "npv": (TN, TN + FN, "row that is predicted {0}"),
}
"""The cells above and below the line, and what must exist for the rate to be defined."""
COMPLEMENTS = {"tnr": "fpr", "fnr": "tpr"}
TESTED = {
    "positive_rate": "positive rate",
    "given": "positive rate in one stratum",
    "tpr": "true positive rate",
    "fpr": "false positive rate",
    "mean_score_positive": "mean score of the positives",
    "mean_score_negative": "mean score of the negatives",
    "precision": "precision",
    "npv": "negative predictive value",
    "by_score": "share of positives at one score",
    "accuracy": "accuracy",
}
"""The distinct rates that the criteria compare, in words."""


class Definition(NamedTuple):
    family: str
    rates: tuple[str, ...]
    meaning: str
    summed: bool = False


CRITERIA = {
    "demographic_parity": Definition("independence", ("positive_rate",), "positive rate"),
    "conditional_parity": Definition("independence", ("given",), "positive rate in each stratum"),
    "equalized_odds": Definition("separation", ("tpr", "fpr"), "true and false positive rates"),
    "equalized_odds_sum": Definition(
        "separation", ("tpr", "fpr"), "the same two, with their differences added", summed=True
    ),
    "conditional_procedure_accuracy": Definition("separation", ("tpr", "tnr"), "both recalls"),
    "disparate_mistreatment": Definition("separation", ("fpr", "fnr"), "both error rates"),
    "equal_opportunity": Definition("separation", ("tpr",), "true positive rate"),
    "predictive_equality": Definition("separation", ("fpr",), "false positive rate"),
    "balance_positive": Definition("separation", ("mean_score_positive",), "positives' mean score"),
    "balance_negative": Definition("separation", ("mean_score_negative",), "negatives' mean score"),
    "conditional_use_accuracy": Definition("sufficiency", ("precision", "npv"), "both precisions"),
    "predictive_parity": Definition("sufficiency", ("precision",), "precision"),
    "calibration": Definition("sufficiency", ("by_score",), "share of positives at each score"),
    "accuracy_equality": Definition("other", ("accuracy",), "accuracy"),
}
SYNONYMS = dict.fromkeys(
    ["statistical_parity", "group_fairness", "disparate_impact", "independence"],
    "demographic_parity",
) | {"separation": "equalized_odds", "sufficiency": "conditional_use_accuracy"}
