import pandas as pd
import pytest

from fairteach.errors import InputError
from fairteach.pipeline.evaluation import frontier
from fairteach.pipeline.evaluation.claims import judge_claims
from fairteach.pipeline.evaluation.scores import MethodScores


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


def ours_against_the_best(runs):
    return frontier.compare_at_equal_gap(runs, floor=0.1, test_share=0.25)[0].query(
        "method == 'gft_tuned'"
    )


def test_methods_are_compared_at_equal_gap():
    runs = pd.concat(
        [
            curve("gft_tuned", [(0.14, 0.30), (0.2, 0.20), (0.4, 0.19)]),
            curve("peer", [(0.1, 0.40), (0.15, 0.30), (0.2, 0.20), (0.4, 0.10)], wobble=0.001),
            curve("worse", [(0.1, 0.50)]),
            curve("sighted", [(0.0, 0.0)]),
            curve("real", [(0.0, 0.0)]),
        ]
    )
    compared = ours_against_the_best(runs.reset_index())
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
        frontier.compare_at_equal_gap(runs[1:], floor=0.1, test_share=0.25)


def test_a_loss_at_the_tight_end_is_not_stepped_over():
    runs = pd.concat(
        [
            curve("gft_tuned", [(0.11, 0.40), (0.15, 0.20)]),
            curve("peer", [(0.12, 0.25), (0.15, 0.20)], wobble=0.001),
            curve("sighted", [(0.0, 0.0)]),
        ]
    )
    compared = ours_against_the_best(runs.reset_index())
    assert compared["gap"][compared["verdict"] == "lose"].tolist() == pytest.approx([0.12])


def test_too_few_splits_are_no_tie():
    runs = pd.concat([curve("gft_tuned", [(0.1, 0.4)]), curve("peer", [(0.1, 0.2)])])
    compared = ours_against_the_best(runs.query("seed < 2").reset_index())
    assert set(compared["verdict"]) == {"cannot tell"}


def test_no_win_rests_on_a_blend_of_two_distant_points():
    direct = curve("direct", [(0.1, 0.25), (0.2, 0.2)])
    sparse = [(0.05, 0.4), (0.4, 0.1)]

    def verdict(points):
        runs = pd.concat([direct, curve("peer", points, wobble=0.001)], ignore_index=True)
        return frontier.compare_at_equal_gap(runs, floor=0.1, test_share=0.25)[0]["verdict"][0]

    assert (verdict(sparse), verdict([*sparse, (0.1, 0.3)])) == (frontier.HOLE, "win")


def test_a_plug_in_is_judged_against_base1_and_the_best_peer_at_its_own_gap():
    """It has less error than the peer's line in the table, and more than the peer at its gap."""
    peer = curve("reductions", [(0.1, 0.3), (0.3, 0.1)], wobble=0.001)
    lines = [curve("real", [(0.5, 0.05)]), curve("mine", [(0.2, 0.25)]), peer.query("gap == 0.1")]
    scored = MethodScores(pd.concat(lines, ignore_index=True), 0.25)
    claims = judge_claims(scored, {}, {"mine": "Mine"}, peer).set_index("claim")
    assert set(claims["method"]) == {"mine"}
    assert claims["verdict"]["Smaller gap than Base1"] == "holds"
    best = claims.loc["Less error than the best peer at equal gap"]
    assert (best["verdict"], best["difference"]) == ("fails", pytest.approx(0.05))
