"""The fairness criteria for classifiers, the rates that they compare, and their gaps from counts.

Each criterion asks that some rates be equal across groups. Its *difference*, or gap, is the largest
spread of any of them: the least ε of the additive relaxation. Its *ratio* is the smallest ratio of
a lowest rate to a highest one.

`counts[..., group, label, prediction]` may have leading axes, so one call scores many classifiers.
A rate with no rows behind it is NaN, and so is every gap that needs it.

To add a criterion, add one entry to `CRITERIA`. The audit then measures it, and the reports name
it. With `teachable=True`, `teach --criterion` and `GFTClassifier` take it too.
"""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Final, Literal

import numpy as np

TN, FP, FN, TP = np.eye(4, dtype=int)
EVERY_CELL = TN + FP + FN + TP


@dataclass(frozen=True, eq=False)
class Rate:
    """A figure that each group has."""

    words: str
    _: KW_ONLY
    by_stratum: bool = False
    """Whether it is compared within strata, which need not hold every group."""
    is_share: bool = True
    """Whether it is a share of rows, rather than a mean in the user's units."""
    complement_of: str | None = None
    """The rate that is 1 minus this one, and so has the same gap."""


@dataclass(frozen=True, eq=False)
class ConfusionRate(Rate):
    """A share of some cells of the confusion matrix."""

    above: np.ndarray
    """The cells above the line of the fraction."""
    below: np.ndarray
    """The cells below it."""
    needs: str = "row"
    """What a group must have for the rate to be defined."""


POSITIVE_ROW = "row with label {positive}"
NEGATIVE_ROW = "row with label {negative}"
CONFUSION_RATES = {
    "base_rate": ConfusionRate("base rate", TP + FN, EVERY_CELL),
    "positive_rate": ConfusionRate("positive rate", TP + FP, EVERY_CELL),
    "accuracy": ConfusionRate("accuracy", TP + TN, EVERY_CELL),
    "tpr": ConfusionRate("true positive rate", TP, TP + FN, POSITIVE_ROW),
    "tnr": ConfusionRate("true negative rate", TN, TN + FP, NEGATIVE_ROW, complement_of="fpr"),
    "fpr": ConfusionRate("false positive rate", FP, TN + FP, NEGATIVE_ROW),
    "fnr": ConfusionRate("false negative rate", FN, TP + FN, POSITIVE_ROW, complement_of="tpr"),
    "precision": ConfusionRate("precision", TP, TP + FP, "row that is predicted {positive}"),
    "npv": ConfusionRate(
        "negative predictive value", TN, TN + FN, "row that is predicted {negative}"
    ),
}
RATES: dict[str, Rate] = {
    **CONFUSION_RATES,
    "given": Rate("positive rate in one stratum", by_stratum=True),
    "by_score": Rate("share of positives at one score", by_stratum=True),
    "mean_score_positive": Rate("mean score of the positives", is_share=False),
    "mean_score_negative": Rate("mean score of the negatives", is_share=False),
    "mean_prediction": Rate("mean prediction", is_share=False),
    "mean_error": Rate("mean error", is_share=False),
    "mean_absolute_error": Rate("mean absolute error", is_share=False),
}
MEANS = ("mean_prediction", "mean_error", "mean_absolute_error")
"""The rates of a prediction that is a number. An error is the prediction minus the label."""
LABELS_BEHIND = {"tpr": [1], "fpr": [0], "positive_rate": [0, 1]}
"""The rates that a teacher can limit. Each is the share predicted 1 of the rows of these labels."""


@dataclass(frozen=True)
class FairnessCriterion:
    """A demand that some rates be equal across groups.

    Parameters
    ----------
    name : str
        What users type, and its row in `Audit.gaps`.
    family : {"independence", "separation", "sufficiency", "other"}
        The table of the audit's report that shows it.
    rates : tuple of str
        Keys of `RATES`. A teacher takes the favourable label as the positive one.
    compares : str
        Those rates in a few words, for the audit's report.
    teachable : bool
        Whether a model can be taught to meet it. Its rates must be those of `LABELS_BEHIND`, or
        their complements.
    summed : bool
        Whether its gap is the sum of the rates' differences, rather than the largest.
    spoken_name, spoken_gap : str, optional
        What the reports call it and its gap, where what follows from `name` and `rates` reads
        badly.
    """

    name: str
    family: Literal["independence", "separation", "sufficiency", "other"]
    rates: tuple[str, ...]
    compares: str
    _: KW_ONLY
    teachable: bool = False
    summed: bool = False
    spoken_name: str = ""
    spoken_gap: str = ""

    def __post_init__(self) -> None:
        if unknown := set(self.rates) - set(RATES):
            raise ValueError(f"{self.name} compares {unknown}, but the rates are {list(RATES)}.")
        if self.teachable and (self.summed or not set(self.distinct_rates) <= set(LABELS_BEHIND)):
            raise ValueError(
                f"{self.name} is not teachable: a teacher limits the largest difference in "
                f"{list(LABELS_BEHIND)}."
            )

    @property
    def words(self) -> str:
        """Its name in a sentence."""
        return self.spoken_name or self.name.replace("_", " ")

    @property
    def gap_in_words(self) -> str:
        """What its gap is, to follow "The gap is"."""
        return self.spoken_gap or difference_in(self.rates)

    @property
    def distinct_rates(self) -> tuple[str, ...]:
        """Its rates, with the true and the false positive rate in place of their complements."""
        return tuple(RATES[name].complement_of or name for name in self.rates)

    @property
    def depends_on_favourable(self) -> bool:
        """Whether teaching it gives another model if the other label is the favourable one."""
        return self.taught_rates(favourable=0) != self.taught_rates(favourable=1)

    def taught_rates(self, favourable: int) -> list[str]:
        """Name the rates that a teacher limits, with the user's label 1 as the positive one."""
        swapped = {} if favourable == 1 else {"tpr": "fpr", "fpr": "tpr"}
        limited = {swapped.get(name, name) for name in self.distinct_rates}
        return [name for name in LABELS_BEHIND if name in limited]

    def strata(self) -> np.ndarray:
        """Mark, by [stratum, label], the rows behind each taught rate. Label 0 comes first."""
        labels = sorted(LABELS_BEHIND[name] for name in self.taught_rates(favourable=1))
        return np.array([np.isin([0, 1], each) for each in labels], int)


def difference_in(rates: tuple[str, ...] | list[str]) -> str:
    """Say in words what the gap in these rates is."""
    names = " or in ".join(RATES[name].words for name in rates)
    if len(rates) == 1:
        return f"the difference between groups in {names}"
    return f"the larger difference between groups, in {names}"


def _by_name(*criteria: FairnessCriterion) -> dict[str, FairnessCriterion]:
    return {criterion.name: criterion for criterion in criteria}


CRITERIA = _by_name(
    FairnessCriterion(
        "demographic_parity", "independence", ("positive_rate",), "positive rate", teachable=True
    ),
    FairnessCriterion(
        "conditional_parity", "independence", ("given",), "positive rate in each stratum"
    ),
    FairnessCriterion(
        "equalized_odds",
        "separation",
        ("tpr", "fpr"),
        "true and false positive rates",
        teachable=True,
        spoken_gap="the larger difference between groups, in true or in false positive rate",
    ),
    FairnessCriterion(
        "equalized_odds_sum",
        "separation",
        ("tpr", "fpr"),
        "the same two, with their differences added",
        summed=True,
        spoken_name="summed equalized odds",
        spoken_gap="the sum of the differences between groups in true and in false positive rate",
    ),
    FairnessCriterion(
        "conditional_procedure_accuracy", "separation", ("tpr", "tnr"), "both recalls"
    ),
    FairnessCriterion("disparate_mistreatment", "separation", ("fpr", "fnr"), "both error rates"),
    FairnessCriterion(
        "equal_opportunity", "separation", ("tpr",), "true positive rate", teachable=True
    ),
    FairnessCriterion("predictive_equality", "separation", ("fpr",), "false positive rate"),
    FairnessCriterion(
        "balance_positive",
        "separation",
        ("mean_score_positive",),
        "positives' mean score",
        spoken_name="balance for the positives",
    ),
    FairnessCriterion(
        "balance_negative",
        "separation",
        ("mean_score_negative",),
        "negatives' mean score",
        spoken_name="balance for the negatives",
    ),
    FairnessCriterion(
        "conditional_use_accuracy", "sufficiency", ("precision", "npv"), "both precisions"
    ),
    FairnessCriterion("predictive_parity", "sufficiency", ("precision",), "precision"),
    FairnessCriterion(
        "calibration", "sufficiency", ("by_score",), "share of positives at each score"
    ),
    FairnessCriterion("accuracy_equality", "other", ("accuracy",), "accuracy"),
    FairnessCriterion(
        "mean_prediction",
        "independence",
        ("mean_prediction",),
        "mean prediction",
        spoken_name="equal means",
    ),
    FairnessCriterion(
        "mean_error",
        "other",
        ("mean_error",),
        "mean of prediction minus label",
        spoken_name="equal bias",
    ),
    FairnessCriterion(
        "mean_absolute_error",
        "other",
        ("mean_absolute_error",),
        "mean size of the error",
        spoken_name="equal sizes of error",
    ),
)
SYNONYMS = {
    "statistical_parity": "demographic_parity",
    "group_fairness": "demographic_parity",
    "disparate_impact": "demographic_parity",
    "independence": "demographic_parity",
    "separation": "equalized_odds",
    "sufficiency": "conditional_use_accuracy",
}
"""Other names that `audit --fail-above` takes."""
SUMMED: Final = "summed_odds"
"""The pipeline's name for `equalized_odds_sum`, which is how §5.2 of the paper measures the gap."""


def criterion_named(name: str) -> FairnessCriterion:
    """Look up the criterion of a goal, which may be `SUMMED`."""
    return CRITERIA["equalized_odds_sum" if name == SUMMED else name]


def figure_name(rate: str, outcome: str) -> str:
    """Name a rate of one outcome among several, as in `tpr[Sales]`."""
    return f"{rate}[{outcome}]" if outcome else rate


def rate_of(figure: str) -> str:
    """Give the key of `RATES` in a figure's name."""
    return figure.partition("[")[0]


def outcome_of(figure: str) -> str:
    """Give the outcome in a figure's name. It is empty where there is only one."""
    return figure.partition("[")[2].removesuffix("]")


def figure_in_words(figure: str) -> str:
    """Name a figure in a sentence."""
    words = RATES[rate_of(figure)].words
    return f"{words} of `{outcome_of(figure)}`" if outcome_of(figure) else words


def compared_rates() -> list[str]:
    """Name the distinct rates that any criterion compares, in the order of the criteria."""
    names = [name for criterion in CRITERIA.values() for name in criterion.distinct_rates]
    return list(dict.fromkeys(names))


TEACHABLE = sorted((name for name in CRITERIA if CRITERIA[name].teachable), reverse=True)
"""The criteria that a user can ask a teacher for."""
STRATA = {name: criterion_named(name).strata() for name in [*TEACHABLE, SUMMED]}
"""A taught criterion asks for equal positive rates in some strata. A row marks one's labels."""

if TYPE_CHECKING:  # a type checker cannot read names from a table, but typer and pydantic can
    CriterionName = str
    Criterion = str
else:
    CriterionName = Literal[*TEACHABLE]
    Criterion = Literal[*STRATA]
Objective = Literal["error", "balanced_error"]
Task = Literal["binary", "multiclass", "regression"]


def confusion(
    label: np.ndarray,
    prediction: np.ndarray,
    group: np.ndarray,
    n_groups: int,
    weight: np.ndarray | None = None,
) -> np.ndarray:
    """Count the rows, or add up their weights, by [group, label, prediction]."""
    cell = (group.astype(np.intp) * 2 + label) * 2 + prediction
    return np.bincount(cell, weight, n_groups * 4).reshape(n_groups, 2, 2)


def error_rate(counts: np.ndarray, objective: Objective = "error") -> np.ndarray:
    """Return the share of wrong predictions or, if balanced, the mean of the two labels' shares."""
    if objective == "balanced_error":
        by_label = counts.sum(-3)
        with np.errstate(invalid="ignore"):
            return (by_label[..., [0, 1], [1, 0]] / by_label.sum(-1)).mean(-1)
    return (counts[..., 0, 1] + counts[..., 1, 0]).sum(-1) / counts.sum((-3, -2, -1))


def nearly_constant(counts: np.ndarray) -> np.ndarray:
    """Say whether the rarer prediction is under a quarter as common as the rarer label."""
    return counts.sum((-3, -2)).min(-1) < counts.sum((-3, -1)).min(-1) / 4


def positive_rates(counts: np.ndarray, criterion: Criterion) -> np.ndarray:
    """Return P(Ŷ = 1 | group, stratum) by [..., group, stratum]. For equalized odds: FPR, TPR."""
    strata = STRATA[criterion] @ counts
    with np.errstate(invalid="ignore"):
        return strata[..., 1] / strata.sum(-1)


def gap(counts: np.ndarray, criterion: Criterion) -> np.ndarray:
    """Return Eq. 12 for K groups: max over strata s, groups a, b of P(Ŷ=1|a,s) - P(Ŷ=1|b,s)."""
    spreads = np.ptp(positive_rates(counts, criterion), axis=-2)
    return spreads.sum(-1) if criterion_named(criterion).summed else spreads.max(-1)
