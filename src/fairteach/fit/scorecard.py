"""A linear model as a scorecard: points in the user's own units, and a cut-off for each group."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from fairteach.data.columns import OTHER, Numbers, category_of
from fairteach.data.selection import UNKNOWN
from fairteach.errors import InputError
from fairteach.fit.reasons import for_group, free_name
from fairteach.fit.students import ByGroup, LogisticStudent, bounded_logit
from fairteach.fit.trees import as_arrays

if TYPE_CHECKING:
    from fairteach.fit.model import Model

UNITS = {"number": "per unit", "date": "per day since 1970", "duration": "per day"}


@dataclass(frozen=True)
class Slope:
    """The points of a column of numbers."""

    per_unit: float
    missing: float
    unit: str


@dataclass(frozen=True)
class Levels:
    """The points of a column of text."""

    by_category: dict[str, float]
    other: float
    """For a category that is rare or new."""
    missing: float


@dataclass(frozen=True)
class Card:
    """One group's rule. It predicts 1 if a row's points add up to more than the cut-off."""

    terms: dict[str, Slope | Levels]
    cut_off: float


@dataclass(frozen=True)
class Scorecard:
    """A model's rule for each constrained group, and last the one for everybody else."""

    cards: dict[str | None, Card]
    """By the group's name. The only key is None if the model does not see the group."""

    @classmethod
    def of(cls, model: "Model") -> Self:
        """Write a model in the user's units, or refuse one that is no linear rule."""
        sign = 1 if model.two_classes.favourable == 1 else -1
        student = _linear_student(model)
        groups: dict[str | None, np.ndarray] = {None: np.empty(0)}
        if model.encoder.sees_group:
            names = [*model.groups, free_name("other", model.groups)]
            codes = np.append(np.arange(len(model.groups)), -1)
            groups = dict(zip(names, model.encoder.group_flags(codes), strict=True))
        cards = {}
        for name, flags in groups.items():
            linear = for_group(student, flags)
            assert isinstance(linear, LogisticStudent)
            card = _card(model, sign * linear.parameters, flags)
            cards[name] = _on_the_score(model, card) if has_only_a_score(model) else card
        return cls(cards)

    @property
    def shares_terms(self) -> bool:
        """Whether the groups differ only in their cut-offs."""
        first, *others = self.cards.values()
        return all(card.terms == first.terms for card in others)

    def to_frame(self) -> pd.DataFrame:
        """List the terms and then the cut-offs. A term for every group has no `group`."""
        cards = self.cards
        if self.shares_terms:
            cards = {None: next(iter(cards.values()))}
        lines: list[tuple[str | None, str | None, str, str | None, float]] = []
        for group, card in cards.items():
            for column, term in card.terms.items():
                if isinstance(term, Slope):
                    lines.append((group, column, term.unit, None, term.per_unit))
                else:
                    for category, points in term.by_category.items():
                        lines.append((group, column, "category", category, points))
                    lines.append((group, column, "rare or new", None, term.other))
                lines.append((group, column, "missing", None, term.missing))
        lines += [(name, None, "cut-off", None, card.cut_off) for name, card in self.cards.items()]
        return pd.DataFrame(lines, columns=["group", "column", "term", "category", "points"])


def has_only_a_score(model: "Model") -> bool:
    """Say whether a given score is all that the model reads, besides the group."""
    return model.given is not None and len(model.columns.used) == 1


def _linear_student(model: "Model") -> LogisticStudent | ByGroup:
    instead = "`explain` and `predict --reasons` give the reasons for each decision"
    for name, embedded in model.inputs.embedded.items():
        raise InputError(
            f"This model is no linear rule on columns: a network reads the {embedded.content}s in "
            f"`{name}`. {instead}."
        )
    student = as_arrays(model.student)
    if isinstance(student, LogisticStudent):
        return student
    if isinstance(student, ByGroup) and student.base is None:
        return student
    raise InputError(
        "This model is no linear rule on columns, since it rests on trees or on another "
        f"classifier. {instead}. For a rule, teach with the default student."
    )


def _card(model: "Model", parameters: np.ndarray, flags: np.ndarray) -> Card:
    """Undo the encoding. The points less the cut-off are then the decision function."""
    encoder = model.encoder
    layout = encoder.layout
    weights = dict(zip(layout, parameters[: len(layout)].tolist(), strict=True))
    constant = float(parameters[-1] + parameters[len(layout) : -1] @ flags)
    terms: dict[str, Slope | Levels] = {}
    for name, use in model.columns.used.items():
        if not isinstance(use, Numbers):
            terms[name] = Levels(
                {each: weights.get((name, each), 0.0) for each in use if each != UNKNOWN},
                other=weights.get((name, OTHER), 0.0),
                missing=weights.get((name, category_of(UNKNOWN, use)), 0.0),
            )
            continue
        per_unit = weights[name, None] / encoder.scale[name]
        if_present = weights.get((use.flag or name, "no"), 0.0)
        if_missing = weights.get((use.flag or name, "yes"), 0.0)
        constant += if_present - per_unit * encoder.mean[name]
        stand_in = use.median
        unit = UNITS[use.kind]
        if model.given and name == model.given.column:
            stand_in = encoder.mean[name]
            unit = "per log-odds" if model.given.ranks is None else "per log-odds of its rank"
        terms[name] = Slope(per_unit, per_unit * stand_in + if_missing - if_present, unit)
    return Card(terms, -constant)


def _on_the_score(model: "Model", card: Card) -> Card:
    """Turn a rule on a given score's log-odds into a cut-off on the score itself."""
    assert model.given is not None
    ((name, term),) = card.terms.items()
    assert isinstance(term, Slope)
    ranks = model.given.ranks
    ends = bounded_logit(np.array([0, 1])) if ranks is None else np.take(ranks.values, [0, -1])
    direction = float(np.sign(term.per_unit))

    def points_of(logit: float) -> float:
        score = expit(logit) if ranks is None else np.interp(logit, ranks.values, ranks.knots)
        return direction * float(score)

    on_score = Slope(direction, points_of(model.encoder.mean[name]), UNITS["number"])
    card_on_score = Card({name: on_score}, cut_off=np.inf)
    # The log-odds are level beyond their ends, so a cut-off out there decides alike for everybody.
    exceeds = term.per_unit * ends > card.cut_off
    if exceeds.all():
        return replace(card_on_score, cut_off=-np.inf)
    if exceeds.any():
        return replace(card_on_score, cut_off=points_of(card.cut_off / term.per_unit))
    return card_on_score
