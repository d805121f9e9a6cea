"""The students that can be named in settings and on the command line."""

from typing import Any, Literal

StudentName = Literal["logistic", "boosted_trees"]
STUDENTS: dict[str, str] = {"logistic": "logistic regression", "boosted_trees": "boosted trees"}
BLIND = "_without_group"
FrontierStudent = Literal[StudentName, "logistic_without_group", "boosted_trees_without_group"]


def parse_student(name: str) -> tuple[str, bool]:
    """The kind of a student of the frontier, and whether it sees the group."""
    return name.removesuffix(BLIND), not name.endswith(BLIND)


def student_title(name: str) -> str:
    return name.replace(BLIND, ", group hidden").replace("_", " ").capitalize()


def make_classifier(name: str, l2: float, seed: int) -> Any:
    """An unfitted scikit-learn classifier."""
    from sklearn.ensemble import HistGradientBoostingClassifier  # a second or two to import

    from fairteach.training.regression import logistic_regression

    if name == "logistic":
        return logistic_regression(1 / l2, solver="newton-cholesky")
    # Early stopping would validate on versions of rows that it trains on.
    return HistGradientBoostingClassifier(
        max_iter=50, learning_rate=0.2, early_stopping=False, random_state=seed
    )
