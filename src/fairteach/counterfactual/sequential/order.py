"""An order for the columns, where the user gives none.

Columns in which the groups do not differ come first, and never move. The others take the order
with the highest penalised likelihood: given its causes, a column is simple noise around a curve,
and given its effects it seldom is.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from fairteach.counterfactual.sequential.regression import GROUP

Fit = Callable[[str, frozenset[str]], tuple[set[str], float]]
"""For a column and its possible parents: those that it needs, and its score."""


@dataclass
class Scores:
    """Remembers fits. One stands for any smaller set of parents that has all that it needed."""

    fit: Fit
    known: dict[str, list[tuple[frozenset[str], set[str], float]]] = field(default_factory=dict)
    n_fits: int = 0

    def __call__(self, name: str, parents: Iterable[str]) -> tuple[set[str], float]:
        offered = frozenset(parents) - {name}
        for tried, needed, score in self.known.setdefault(name, []):
            if needed - {GROUP} <= offered <= tried:
                return needed, score
        needed, score = self.fit(name, offered)
        self.known[name].append((offered, needed, score))
        self.n_fits += 1
        return needed, score


def unaffected(names: Sequence[str], fixed: Sequence[str], scores: Scores) -> list[str]:
    """Those that are independent of the group, both alone and given the others like them."""
    alone = [name for name in names if GROUP not in scores(name, fixed)[0]]
    return [name for name in alone if GROUP not in scores(name, [*fixed, *alone])[0]]


def best_order(
    names: Sequence[str], first: Sequence[str], scores: Scores, max_fits: int
) -> list[str]:
    """Hill climbing: put one column at a time in its best place, while the fits last."""

    def total(order: list[str]) -> float:
        return sum(scores(name, [*first, *order[:n]])[1] for n, name in enumerate(order))

    def gain(name: str) -> float:
        return scores(name, [*first, *names])[1] - scores(name, first)[1]

    if not 1 < len(names) <= max_fits / 3:
        return list(names)
    order = sorted(names, key=gain)  # what others explain best is most likely an effect
    best, improved = total(order), True
    while improved:
        improved = False
        for reach in range(1, len(order)):
            for start in range(len(order)):
                for end in (start - reach, start + reach):
                    if scores.n_fits >= max_fits:
                        return order
                    if 0 <= end < len(order):
                        other = order.copy()
                        other.insert(end, other.pop(start))
                        if (score := total(other)) > best + 1e-6:
                            order, best, improved = other, score, True
    return order
