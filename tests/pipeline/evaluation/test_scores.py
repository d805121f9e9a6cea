import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import equalized_odds_difference

from fairteach.baselines.registry import METHODS
from fairteach.metrics.intervals import Interval
from fairteach.pipeline.evaluation.claims import judge_claims, judge_dynamics
from fairteach.pipeline.evaluation.scores import (
    MethodScores,
    resample,
    score_seeds,
    summarise,
)
from fairteach.pipeline.paper import tables
from fairteach.pipeline.paper.about import About
from fairteach.pipeline.paper.lecture import label_by_score


@pytest.fixture
def predictions(rng):
    index = pd.MultiIndex.from_product(
        [list(METHODS), range(3), range(80)], names=["method", "seed", "row"]
    )
    frame = index.to_frame(index=False)
    return frame.assign(
        label=frame["row"] % 2,
        group=np.where(frame["row"] < 30, "a", "b"),
        prediction=rng.integers(2, size=len(frame)),
    )


def test_the_summary_is_the_mean_of_fairlearns_gaps(predictions):
    summary = summarise(
        MethodScores(score_seeds(predictions, "equalized_odds")[0], 0.25), {"gft": (16.1, 0.044)}
    )
    runs = predictions[predictions["method"] == "gft"]
    gaps = [
        equalized_odds_difference(run["label"], run["prediction"], sensitive_features=run["group"])
        for _, run in runs.groupby("seed")
    ]
    assert list(summary)[:3] == ["method", "error", "gap"]
    line = summary.set_index("method").loc["gft"]
    assert line["gap"] == pytest.approx(np.mean(gaps))
    assert line["error"] == pytest.approx((runs["label"] != runs["prediction"]).mean())
    assert line["paper_error"] == pytest.approx(0.161)


def test_a_gap_that_one_seed_leaves_undefined_is_shown_as_undefined(predictions):
    kept = predictions.query("not (seed == 1 and group == 'a' and label == 1)")
    scores, _ = score_seeds(kept, "equalized_odds")
    table = tables.results_table(
        summarise(MethodScores(scores, 0.25), {}),
        About("T", "test", "equalized_odds", 80, constant=Interval(0.5)),
    )
    assert (table.frame["Gap"] == "undefined").all()
    assert "no test row" in table.caption
    assert set(
        judge_claims(MethodScores(scores, 0.25), {}).query("measure == 'gap'")["verdict"]
    ) == {"cannot tell"}


def test_verdicts_come_from_paired_differences(rng):
    uniforms = rng.uniform(
        0, 0.3, 10
    )  # shared by all methods, and far larger than their differences
    offsets = {"real": 0.01, "reductions": -0.01}
    scores = pd.concat(
        pd.DataFrame(
            {
                "method": method,
                "seed": range(10),
                "error": 0.2,
                "gap": uniforms + offsets.get(method, 0) + rng.normal(0, 0.001, 10),
            }
        )
        for method in METHODS
    )
    claims = judge_claims(MethodScores(scores, 0.25), {"gft": (19, 0.9), "real": (18, 0.9)})
    verdicts = claims[claims["method"] == "gft"].set_index("claim")["verdict"]
    assert verdicts["Smaller gap than Base1"] == "holds"
    assert verdicts["Smaller gap than reductions (not in the paper)"] == "fails"
    assert verdicts["Smaller gap than thresholds (not in the paper)"] == "cannot tell"
    assert verdicts["Error of at most 19 %"] == "fails"
    assert verdicts["At most 1.0 points more error than Base1"] == "holds"


def test_on_one_test_set_the_interval_has_the_luck_of_its_rows(predictions):
    """Seeds that agree fully leave the binomial error, and a difference from oneself has none."""
    wrong = predictions["row"] % 10 < 2
    same = predictions.assign(prediction=predictions["label"] ^ wrong.astype(int))
    scored = MethodScores(score_seeds(same, "summed_odds")[0], 0.25, resample(same, "summed_odds"))
    error = scored.estimate("error", "gft")
    assert error.high - error.value == pytest.approx(1.96 * np.sqrt(0.2 * 0.8 / 80), rel=0.1)
    assert scored.estimate("gap", "gft", minus="real") == (0, 0, 0)


def test_the_claims_on_the_teachers_dynamics():
    index = pd.MultiIndex.from_product([range(3), range(1, 101)], names=["seed", "episode"])
    runs = index.to_frame(index=False).assign(group="a")
    episodes = runs.assign(gap=np.where(runs["episode"] > 60, 0.1, 0.3) + runs["seed"] / 1000)
    real = runs.assign(version="a", count=200 - runs["episode"] + runs["seed"])
    claims = judge_dynamics(episodes, pd.concat([real, runs.assign(version="b", count=100)]))
    assert list(claims["verdict"]) == ["fails", "holds", "holds", "holds"]
    assert claims["difference"][0] == pytest.approx(0.101)
    assert claims["difference"][2] == pytest.approx(-0.099)

    short = judge_dynamics(episodes.query("episode <= 95"), real.query("episode <= 95"))
    assert list(short["verdict"][2:]) == ["cannot tell"] * 2
    assert "the run has 95" in short["measure"][2]


def scores_of(**gaps):
    return pd.concat(
        pd.DataFrame({"method": method, "seed": range(3), "error": values, "gap": values})
        for method, values in gaps.items()
    )


def test_an_interval_holds_only_values_that_can_occur():
    scores = scores_of(gft=[0.0, 0.1, 0.9], real=[0.9, 0.1, 0.0])
    scored = MethodScores(scores, 0.25)
    assert scored.estimate("gap", "gft") == pytest.approx((1 / 3, 0, 1))
    assert scored.estimate("error", "gft", minus="real") == (0, -1, 1)
    summed = MethodScores(scores, 0.25, criterion="summed_odds")
    assert (summed.estimate("gap", "gft").high, summed.estimate("error", "gft").high) == (2, 1)


def test_the_tuned_mix_is_paired_with_tuned_reweighing_in_error_and_gap():
    scores = scores_of(gft_tuned=[0.1, 0.2, 0.3], reweighing_tuned=[0.12, 0.221, 0.319])
    claims = judge_claims(MethodScores(scores, 0.25), {})
    assert list(claims["claim"]) == [
        "Smaller gap than tuned reweighing",
        "Less error than tuned reweighing",
    ]
    assert list(claims["difference"]) == pytest.approx([-0.02, -0.02])
    assert set(claims["verdict"]) == {"holds"}


def test_the_share_with_a_label_has_an_interval_even_where_it_is_0_or_1():
    label = np.array([0, 0, 0, 1, 1, 1, 0, 0, 1])
    score = np.repeat([1.0, 2.0, 3.0], 3)
    line = label_by_score(label, score, np.full(9, "a"))
    assert list(line["share"]) == pytest.approx([0, 1, 1 / 3])
    assert (line["low"].min(), line["high"].max()) == (0, 1)
    assert (line["high"] - line["low"]).min() > 0.5
