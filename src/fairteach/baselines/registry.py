"""Every method that we ship, in the tables' order. Rules, claims, figures and reports follow it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairteach.baselines import fixed_mixes

PLAIN = "real"
TUNED = "gft_tuned"
PAIRS = "counterfactual pairs"
"""Teaching with counterfactual pairs. It limits flips and no gap, so it is not in `METHODS`."""


@dataclass(frozen=True)
class Method:
    """A method's names, how its classifier is made, and how it is drawn."""

    title: str
    description: str
    """How its classifier is made, for the reports."""
    mix: Callable[[np.ndarray], np.ndarray] | None = None
    """A fixed mix: from the number of rows by [group, label] to weights on their versions."""
    teacher: Literal["policy", "search", "direct"] | None = None
    """`direct` is an entry under `methods:`, so that it is run exactly as the peers are."""
    as_published: bool = False
    """Whether its policy learns as the paper has it, whatever `gft` is set to."""
    peer: bool = False
    """Whether it is an entry under `methods:` in params.yaml. Any mix is then for images."""
    variant_of: str | None = None
    """The peer that it is, with `aids`. It has a curve, and no line in the table."""
    aids: tuple[str, ...] = ()
    """What it has of `direct`: its safety margin below the tolerance, and its smoothed error."""
    images_only: bool = False
    on_ensemble: bool = False
    """Whether on images it is a linear rule on the scores of cross-fitted networks."""
    real_only: bool = False
    """Whether it does without counterfactuals."""
    in_claims: str | None = None
    """Its name within a sentence, if that is not its title up to a colon."""
    mark: tuple[str, str] | None = None
    """Its colour and marker in figures. Without them, it gets spare ones."""


METHODS = {
    "real": Method(
        "Base1: all real",
        "From real examples alone.",
        fixed_mixes.real,
        real_only=True,
        mark=("black", "o"),
    ),
    "counterfactual": Method(
        "Base2: all counterfactual",
        "From counterfactuals alone.",
        fixed_mixes.counterfactual,
        mark=("0.45", "v"),
    ),
    "random": Method(
        "Base3: random", "From all versions equally.", fixed_mixes.random, mark=("0.45", "s")
    ),
    "balanced": Method(
        "Base4: balanced",
        "From just enough swaps to make the groups equally large.",
        fixed_mixes.balanced,
        mark=("0.45", "^"),
    ),
    "fixed_ratio": Method(
        "Base5: 90 % counterfactual",
        "From nine counterfactuals to one real example.",
        fixed_mixes.fixed_ratio,
        images_only=True,
        mark=("0.45", "<"),
    ),
    "reversed": Method(
        "Base6: reversed",
        "From just enough swaps that, within each label, the groups trade sizes.",
        fixed_mixes.reverse,
        images_only=True,
        mark=("0.45", ">"),
    ),
    "reweighing": Method(
        "Reweighing",
        "From real examples, weighted so that label and group are independent.",
        fixed_mixes.reweighing,
        peer=True,
        real_only=True,
        in_claims="reweighing",
        mark=("#CC79A7", "P"),
    ),
    "reweighing_tuned": Method(
        "Reweighing, tuned",
        "By the search of the tuned mix, on real examples. The rest is what counterfactuals add.",
        teacher="search",
        images_only=True,
        real_only=True,
        in_claims="tuned reweighing",
        mark=("#7B3294", "P"),
    ),
    "reweighing_ensemble": Method(
        "Reweighing, tuned, on the ensemble",
        "By the same search, on the scores that direct teaching gets, and with its safety margin.",
        teacher="search",
        images_only=True,
        on_ensemble=True,
        real_only=True,
        in_claims="tuned reweighing on the ensemble",
        mark=("#40004B", "P"),
    ),
    "reductions": Method(
        "Reductions",
        "As a random choice among classifiers that together meet a constraint (fairlearn).",
        peer=True,
        in_claims="reductions",
        mark=("#009E73", "D"),
    ),
    "reductions_cautious": Method(
        "Reductions, cautious",
        "As reductions, within the limits that direct teaching sets itself.",
        variant_of="reductions",
        aids=("cautious",),
        mark=("#009E73", "^"),
    ),
    "reductions_smoothed": Method(
        "Reductions, cautious and smoothed",
        "Likewise, from rules that are trained for smoothed error, as direct teaching's is.",
        variant_of="reductions",
        aids=("cautious", "smoothed"),
        mark=("#00543D", "v"),
    ),
    "thresholds": Method(
        "Thresholds",
        "From a plain score, with a partly random threshold for each group (fairlearn).",
        peer=True,
        in_claims="thresholds",
        mark=("#E69F00", "X"),
    ),
    "relaxed_thresholds": Method(
        "Relaxed thresholds",
        "From a plain score, with the most accurate random thresholds within max_gap.",
        peer=True,
        in_claims="relaxed thresholds",
        mark=("#56B4E9", "s"),
    ),
    "relaxed_thresholds_cautious": Method(
        "Relaxed thresholds, cautious",
        "As relaxed thresholds, within the limits that direct teaching sets itself.",
        variant_of="relaxed_thresholds",
        aids=("cautious",),
        mark=("#56B4E9", "^"),
    ),
    "relaxed_thresholds_smoothed": Method(
        "Relaxed thresholds, cautious and smoothed",
        "Likewise, on a score that is trained for smoothed error, as direct teaching's is.",
        variant_of="relaxed_thresholds",
        aids=("cautious", "smoothed"),
        mark=("#1F6A96", "v"),
    ),
    "gft_published": Method(
        "GFT, as published",
        "By the paper's teacher, trained by plain REINFORCE with a fixed weight on fairness.",
        teacher="policy",
        as_published=True,
        mark=("#0072B2", "x"),
    ),
    "gft": Method(
        "GFT",
        "By the paper's teacher, which picks a version of each example at each training step.",
        teacher="policy",
        mark=("#0072B2", "o"),
    ),
    "gft_tuned": Method(
        "GFT, tuned mix",
        "By our teacher, which searches for the best weights on the versions, by group and label.",
        teacher="search",
        mark=("#D55E00", "o"),
    ),
    "direct": Method(
        "Direct teaching",
        "By our teacher that uses no generator: it finds the best fair linear rule on real rows.",
        teacher="direct",
        on_ensemble=True,
        real_only=True,
        in_claims="direct teaching",
        mark=("#B2182B", "*"),
    ),
}
ENSEMBLE_METHODS = [name for name, method in METHODS.items() if method.on_ensemble]


def taught_methods(*, images: bool) -> dict[str, Method]:
    """Return the methods whose student learns from a fixed mix, a policy or a searched mix.

    On images, each has its own network. On tables, a peer runs under `methods:` instead.
    """
    taught = {}
    for name, method in METHODS.items():
        is_taught = method.mix or method.teacher in ("policy", "search")
        on_tables = not method.peer and not method.images_only
        if is_taught and not method.on_ensemble and (images or on_tables):
            taught[name] = method
    return taught


def judged(methods: Collection[str]) -> list[str]:
    """Return those of `methods` that get verdicts: our teachers, and then a user's own."""
    teachers = [
        name
        for name, method in METHODS.items()
        if name in methods and method.teacher and not method.images_only
    ]
    return teachers + sorted(set(methods) - set(METHODS))
