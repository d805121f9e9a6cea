"""The student of many classes or of a number: estimates, and each group's prices on the choices.

The estimates are linear in the columns and, for another student, in its outputs too. That
recalibrates it, and parts the rows that it scores alike.
"""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax, softmax

from fairteach.data.storage import Arrays
from fairteach.errors import InputError
from fairteach.fit.dual import Choices
from fairteach.fit.students import SCORE_MARGIN, logits
from fairteach.fit.trees import Trees

LEAST_LOG_CHANCE = np.log(SCORE_MARGIN)
ABSENT = -50.0  # the logit of a class that no training row has


def outputs_of(estimator: Any, x: Any, classes: tuple[Any, ...]) -> np.ndarray:
    """Give a fitted estimator's log-chances by [row, class] or, with no classes, its prediction."""
    if not classes:
        return np.asarray(estimator.predict(x), float).reshape(-1, 1)
    if hasattr(estimator, "predict_proba"):
        known = np.log(np.clip(estimator.predict_proba(x), SCORE_MARGIN, None, dtype=float))
    else:
        margins = np.asarray(estimator.decision_function(x), float)
        if margins.ndim == 1:  # its rows had two of the classes
            margins = np.column_stack([-margins, margins]) / 2
        known = log_softmax(margins, axis=1)
    its_classes = np.asarray(estimator.classes_).tolist()
    if known.shape[1:] != (len(its_classes),) or not set(its_classes) <= set(classes):
        raise InputError(
            f"The student must score each of its classes, and have none that y lacks. It has "
            f"{its_classes}, and its scores have the shape {known.shape}."
        )
    outputs = np.full((len(known), len(classes)), LEAST_LOG_CHANCE)
    outputs[:, [classes.index(name) for name in its_classes]] = known
    return outputs.clip(LEAST_LOG_CHANCE)


@dataclass(frozen=True)
class PricedRule:
    """Picks for each encoded row the choice whose expected cost and price are least together."""

    head: np.ndarray
    """By [column or bias, output]: the classes' logits, or the number."""
    weights: np.ndarray
    """What it costs to miss each class. For a number, that of a squared error of 1."""
    prices: np.ndarray
    """By [part, group, choice], as `Choices.priced` takes them."""
    values: np.ndarray
    """The numbers to choose from. The first and the last stand for any estimate beyond them too.

    With none, a number is predicted as it is estimated.
    """
    guess: np.ndarray
    """By [column or bias, group]: the logits of a hidden group. A group that is seen has none."""
    base: Any = None
    """Another student, whose outputs come before the columns: `Trees` for each, or an estimator."""

    @property
    def has_classes(self) -> bool:
        """Whether it predicts classes, and not a number."""
        return self.head.shape[1] > 1

    def columns(self, x: np.ndarray) -> np.ndarray:
        """Put the outputs of the base, if there is one, before the encoded rows."""
        if self.base is None:
            return x
        if not isinstance(self.base, tuple):
            classes = tuple(range(self.head.shape[1])) if self.has_classes else ()
            return np.column_stack([outputs_of(self.base, x, classes), x])
        outputs = np.column_stack([trees.logits(x) for trees in self.base])
        if self.has_classes:
            outputs = log_softmax(outputs, axis=1).clip(LEAST_LOG_CHANCE)
        return np.column_stack([outputs, x])

    def probabilities(self, x: np.ndarray) -> np.ndarray:
        """Estimate each row's chance of each class."""
        return softmax(logits(self.head, self.columns(x)), axis=1)

    def scores(self, x: np.ndarray) -> np.ndarray:
        """Give each row's number, or its scores by class, of which the largest is predicted."""
        columns = self.columns(x)
        guessed = logits(self.guess, columns) if self.guess.size else None
        return self.scores_of(logits(self.head, columns), self.membership(x, guessed))

    def membership(self, x: np.ndarray, guessed: np.ndarray | None) -> np.ndarray:
        """Give each row's part in each group: its flags, or the chances of the `guessed` logits."""
        if guessed is None:
            return x[:, x.shape[1] - self.prices.shape[1] :]
        return softmax(guessed, axis=1)

    def scores_of(self, estimates: np.ndarray, membership: np.ndarray) -> np.ndarray:
        """Score rows from what the head gives for them."""
        if not self.has_classes and not self.values.size:
            return estimates[:, 0]
        total = self.choices(estimates, membership).priced(self.prices)
        if self.has_classes:
            return -total
        return self._offers(estimates)[np.arange(len(total)), total.argmin(1)]

    def choices(self, estimates: np.ndarray, membership: np.ndarray) -> Choices:
        """Work out the expected costs, up to a constant in each row."""
        if self.has_classes:
            chances = softmax(estimates, axis=1)
            return Choices(-chances * self.weights, chances, membership)
        costs = self.weights * (estimates - self._offers(estimates)) ** 2
        return Choices(costs, np.zeros_like(estimates), membership)

    def _offers(self, estimates: np.ndarray) -> np.ndarray:
        """Give the number that each choice would predict, by [row, choice]."""
        offers = np.tile(self.values, (len(estimates), 1))
        offers[:, :1] = np.minimum(estimates, self.values[0])
        offers[:, -1:] = np.maximum(estimates, self.values[-1])
        return offers

    def to_arrays(self) -> tuple[Arrays, Any]:
        """Give its stored form, and the estimator under it if arrays cannot hold that."""
        arrays = {name: each for name, each in vars(self).items() if name != "base"}
        base = _as_trees(self.base, self.head.shape[1])
        if isinstance(base, tuple):
            for output, trees in enumerate(base):
                arrays |= {f"{output}/{name}": part for name, part in asdict(trees).items()}
            return arrays, None
        return arrays, base

    @classmethod
    def from_arrays(cls, arrays: Arrays, foreign: Any) -> Self:
        """Rebuild it from what `to_arrays` gave."""
        own: Arrays = {}
        by_output: dict[int, Arrays] = {}
        for key, array in arrays.items():
            output, _, name = key.rpartition("/")
            (by_output.setdefault(int(output), {}) if output else own)[name] = array
        trees = tuple(Trees(**by_output[output]) for output in sorted(by_output))
        return cls(**own, base=trees or foreign)


def _as_trees(base: Any, n_outputs: int) -> Any:
    """Convert boosted trees that plain arrays can hold. Anything else stays."""
    if base is None or isinstance(base, tuple):
        return base
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    is_plain = type(base) is HistGradientBoostingClassifier or (
        type(base) is HistGradientBoostingRegressor and base.loss not in ("poisson", "gamma")
    )
    if not is_plain or base.is_categorical_ is not None or base.n_trees_per_iteration_ != n_outputs:
        return base
    return tuple(Trees.of(base, output) for output in range(n_outputs))
