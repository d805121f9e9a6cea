import pandas as pd
import pytest

from fairteach.errors import InputError
from fairteach.evaluation import frontier


def curve(method, points, wobble=0.0):
    """Every method has the same luck on a split, so only paired differences can tell them apart."""
    return pd.DataFrame(
        {
            "method": method,
            "student": "logistic",
            "tolerance": gap,
            "seed": seed,
            "error": error + 0.05 * seed + wobble * (-1) ** seed,
            "gap": gap,
            "needs_group": method == "sighted",
        }
        for gap, error in points
        for seed in range(4)
    )


def test_methods_are_compared_at_equal_gap():
    runs = pd.concat(
        [
            curve("gft_tuned", [(0.14, 0.30), (0.2, 0.20), (0.4, 0.19)]),
            curve("peer", [(0.1, 0.40), (0.2, 0.20), (0.4, 0.10)], wobble=0.001),
            curve("worse", [(0.1, 0.50)]),
            curve("sighted", [(0.0, 0.0)]),
            curve("real", [(0.0, 0.0)]),
        ]
    )
    compared = frontier.compare(runs.reset_index(), floor=0.1, test_share=0.25)
    assert compared["verdict"].tolist() == [
        "only the peer gets there",
        "win",
        "win",
        "tie",
        "lose",
        "lose",
    ]
    assert set(compared["peer"]) == {"peer"}
    assert compared["difference"][4] == pytest.approx(0.195 - 0.15)
    with pytest.raises(InputError, match="gft_tuned with the student logistic lacks some seeds"):
        frontier.compare(runs[1:], floor=0.1, test_share=0.25)


def test_a_loss_at_the_tight_end_is_not_stepped_over():
    runs = pd.concat(
        [
            curve("gft_tuned", [(0.11, 0.40), (0.15, 0.20)]),
            curve("peer", [(0.12, 0.25), (0.15, 0.20)], wobble=0.001),
            curve("sighted", [(0.0, 0.0)]),
        ]
    )
    compared = frontier.compare(runs.reset_index(), floor=0.1, test_share=0.25)
    assert compared["gap"][compared["verdict"] == "lose"].tolist() == pytest.approx([0.12])


def test_too_few_splits_are_no_tie():
    runs = pd.concat([curve("gft_tuned", [(0.1, 0.4)]), curve("peer", [(0.1, 0.2)])])
    compared = frontier.compare(runs.query("seed < 2").reset_index(), floor=0.1, test_share=0.25)
    assert set(compared["verdict"]) == {"cannot tell"}
