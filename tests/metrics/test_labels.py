import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from fairteach.errors import InputError
from fairteach.metrics.labels import BINARY, TwoClasses, binary_labels


def test_the_loss_is_scikit_learns_and_the_mean_of_the_costs(rng):
    label = (rng.random(500) < 0.2).astype(int)
    decision = (rng.random(500) < 0.4).astype(int)
    counts = BINARY.counts(label, decision, rng.integers(0, 3, 500), 3)
    accuracies = {
        ("error", None): accuracy_score(label, decision),
        ("balanced_error", None): balanced_accuracy_score(label, decision),
        ("error", 5): accuracy_score(label, decision, sample_weight=1 + 4 * label),
    }
    for goal, accuracy in accuracies.items():
        assert BINARY.loss(counts, *goal) == pytest.approx(1 - accuracy)
        costs = BINARY.error_costs(label, *goal)
        assert (costs[label] * (label != decision)).mean() == pytest.approx(1 - accuracy)


def test_a_favourable_zero_turns_the_scores_and_not_the_classes():
    kind = TwoClasses(favourable=0, classes=("approved", "denied"))
    approval = np.array([0.75, 0.25])
    assert kind.by_class(kind.orient(approval)).tolist() == [[0.75, 0.25], [0.25, 0.75]]
    assert kind.named(kind.decide_scores(kind.orient(approval))).tolist() == ["approved", "denied"]


@pytest.mark.parametrize(
    ("values", "pos_label", "expected", "guessed"),
    [
        ([-1, 1], None, [0, 1], False),
        ([0.0, 0.0], None, [0, 0], False),
        (["Yes", "no", "yes"], None, [1, 0, 1], False),
        ([True, False], 0, [0, 1], False),
        (["approved", "denied"], "approved", [1, 0], False),
        (["denied", "denied"], "approved", [0, 0], False),
        (["approved", "denied"], None, [0, 1], True),
        ([10, 9], None, [1, 0], True),
    ],
)
def test_the_positive_label(values, pos_label, expected, guessed):
    labels = binary_labels({"y": pd.Series(values)}, pos_label)
    assert (labels.encode(pd.Series(values)).tolist(), labels.guessed) == (expected, guessed)


def test_labels_that_are_not_two_are_refused():
    with pytest.raises(InputError, match="p must be 0 or 1, but row 2 has -1"):
        binary_labels({"y": pd.Series([0, 1]), "p": pd.Series([1, -1])})
    with pytest.raises(InputError, match="pos_label is `c`"):
        binary_labels({"y": pd.Series(["a", "b"])}, "c")
