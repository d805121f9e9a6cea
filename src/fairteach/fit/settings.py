"""What a model is taught to do, and the teachers and students that can be named."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self

from fairteach.errors import InputError
from fairteach.metrics.criteria import SUMMED, Criterion, Objective, Task

if TYPE_CHECKING:  # the command line reads this module, and must not wait for pandas
    from fairteach.metrics.labels import TwoClasses

TeacherName = Literal["direct", "mix"]
ObjectiveName = Literal["auto", Objective]
"""What a user may ask for. Under "auto", the fit chooses one of the other two."""
StudentName = Literal["logistic", "boosted_trees"]
STUDENTS: dict[str, str] = {"logistic": "logistic regression", "boosted_trees": "boosted trees"}
L2 = 1.0
"""The ridge of the logistic student: 1/C in scikit-learn."""
MAX_GAP = 0.05
"""The tolerance, unless a user gives one, or limits flips instead."""
BLIND = "_without_group"
FrontierStudent = Literal[StudentName, "logistic_without_group", "boosted_trees_without_group"]


def parse_student(name: str) -> tuple[str, bool]:
    """Give the kind of a student of the frontier, and whether it sees the group."""
    return name.removesuffix(BLIND), not name.endswith(BLIND)


def student_title(name: str) -> str:
    """Name a student of the frontier for a reader."""
    return name.replace(BLIND, ", group hidden").replace("_", " ").capitalize()


def make_classifier(name: str, l2: float, seed: int) -> Any:
    """Make the unfitted scikit-learn classifier that has this `StudentName`."""
    from sklearn.ensemble import HistGradientBoostingClassifier  # a second or two to import

    from fairteach.metrics.regression import logistic_regression

    if name == "logistic":
        return logistic_regression(1 / l2, solver="newton-cholesky")
    # Early stopping would validate on versions of rows that it trains on.
    return HistGradientBoostingClassifier(
        max_iter=50, learning_rate=0.2, early_stopping=False, random_state=seed
    )


def make_trees(task: Task, seed: int) -> Any:
    """Make the boosted trees for many classes, or for a number. A rare class needs the ridge."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    trees = (
        HistGradientBoostingRegressor if task == "regression" else HistGradientBoostingClassifier
    )
    return trees(max_iter=50, l2_regularization=10, early_stopping=False, random_state=seed)


@dataclass(frozen=True, kw_only=True)
class Goal:
    """The least error with a gap of at most `max_gap`. A goal that makes no sense is refused.

    Only the teacher `direct` takes `flag_rate`, `cost_ratio`, `min_ratio` and `max_flips`.
    """

    criterion: Criterion
    max_gap: float
    """The tolerance. At `widest_gap`, it is no limit."""
    objective: Objective = "error"
    flag_rate: float | None = None
    """The share of all rows that is to be predicted 1."""
    cost_ratio: float | None = None
    """What a miss (a 1 predicted 0) costs, in false alarms."""
    min_ratio: float | None = None
    """The least ratio of two groups' shares of favourable predictions. `max_gap` holds too."""
    max_flips: float | None = None
    """The largest share of decisions that may change in another group. `max_gap` holds too."""

    def __post_init__(self) -> None:
        self._check_ranges()
        if self.cost_ratio is not None and self.flag_rate is not None:
            raise InputError(
                "Give a flag rate or a cost ratio, not both: each decides how many are flagged."
            )
        if self.cost_ratio is not None and self.objective != "error":
            raise InputError(
                "Give a cost ratio or the objective balanced_error, not both: each decides what a "
                "miss costs."
            )

    @property
    def widest_gap(self) -> float:
        """The largest gap that a model can have: 1, or 2 where two differences are added."""
        return 2.0 if self.criterion == SUMMED else 1.0

    @property
    def limits_gap(self) -> bool:
        """Whether any model could miss the tolerance."""
        return self.max_gap < self.widest_gap

    @property
    def has_operating_point(self) -> bool:
        """Whether it sets a flag rate, a cost ratio or a least ratio."""
        return (self.flag_rate, self.cost_ratio, self.min_ratio) != (None, None, None)

    def without_gap_limit(self) -> Self:
        """Give the same goal, with a tolerance that holds nothing back."""
        return replace(self, max_gap=self.widest_gap)

    def without_limits(self) -> Self:
        """Give the same aim, flag rate and costs, with no limit on how the groups are treated."""
        return replace(self, max_gap=self.widest_gap, min_ratio=None, max_flips=None)

    def oriented(self, label_kind: "TwoClasses") -> Self:
        """Give the same goal for a teacher, which takes the favourable label as its 1."""
        return self if label_kind.favourable == label_kind.flagged else self.flipped()

    def flipped(self) -> Self:
        """Give the same goal, once the labels 0 and 1 have changed places."""
        return replace(
            self,
            flag_rate=self.flag_rate and 1 - self.flag_rate,
            cost_ratio=self.cost_ratio and 1 / self.cost_ratio,
        )

    def _check_ranges(self) -> None:
        if not 0 <= self.max_gap <= self.widest_gap:
            raise InputError(
                f"The tolerance (max_gap, --max-gap) is a share from 0 to {self.widest_gap:g}, "
                f"such as 0.05, and not {self.max_gap:g}."
            )
        if self.flag_rate is not None and not 0 < self.flag_rate < 1:
            raise InputError(
                "The flag rate (flag_rate, --flag-rate) is a share between 0 and 1, such as 0.1, "
                f"not {self.flag_rate:g}."
            )
        if self.cost_ratio is not None and not 1e-4 <= self.cost_ratio <= 1e4:
            raise InputError(
                "The cost ratio (cost_ratio, --cost-ratio) is what a miss costs in false alarms, "
                f"from 0.0001 to 10,000, and not {self.cost_ratio:g}."
            )
        if self.max_flips is not None and not 0 < self.max_flips <= 1:
            raise InputError(
                "The limit on flips (max_flips, --max-flips) is a share above 0 and at most 1, "
                f"such as 0.05, and not {self.max_flips:g}."
            )
        if self.min_ratio is not None and not 0 < self.min_ratio <= 1:
            raise InputError(
                "The least ratio (min_ratio, --min-ratio) is above 0 and at most 1, such as 0.8, "
                f"not {self.min_ratio:g}."
            )
