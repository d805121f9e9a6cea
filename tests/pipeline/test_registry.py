"""Tables, claims and figures follow the registry of methods."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fairteach.baselines import fixed_mixes
from fairteach.baselines.registry import METHODS, Method
from fairteach.pipeline.evaluation.claims import judge_claims
from fairteach.pipeline.evaluation.scores import MethodScores, score_seeds, summarise
from fairteach.pipeline.paper import figures, tables
from fairteach.pipeline.paper.about import About

ABOUT = About("T", "test", "equalized_odds", 80)


def a_third(sizes):
    return (2 * fixed_mixes.real(sizes) + fixed_mixes.counterfactual(sizes)) / 3


@pytest.fixture
def scored(monkeypatch, rng):
    monkeypatch.setitem(METHODS, "third", Method("A third", "From one swap in three.", a_third))
    monkeypatch.setitem(METHODS, "novice", Method("Novice", "By another.", teacher="policy"))
    runs = [["real", "gft", "third", "novice"], range(2), range(80)]
    rows = pd.MultiIndex.from_product(runs, names=["method", "seed", "row"]).to_frame(index=False)
    rows["label"] = rows["row"] % 2
    rows["group"] = np.where(rows["row"] < 30, "a", "b")
    rows["prediction"] = rng.integers(2, size=len(rows))
    return MethodScores(score_seeds(rows, "equalized_odds")[0], 0.25)


def test_a_new_line_is_in_the_table_the_text_and_the_figure(scored):
    summary = summarise(scored, {})
    assert {"A third", "Novice"} < set(tables.results_table(summary, ABOUT).frame["Method"])
    made = tables.methods_table(summary["method"], ABOUT).frame
    assert ["A third", "From one swap in three."] in made.to_numpy().tolist()
    points, names = figures.tradeoff(summary, ABOUT).axes[0].get_legend_handles_labels()
    new = [points[names.index(name)] for name in ("A third", "Novice", "GFT")]
    assert len({(point.get_color(), point.get_marker()) for point in new}) == 3


def test_a_title_that_starts_with_an_underscore_is_in_the_legend(scored):
    figure = figures.tradeoff(summarise(scored, {}), replace(ABOUT, titles={"third": "_mine"}))
    assert "_mine" in [label.get_text() for label in figure.legends[0].texts]


def test_a_new_mix_is_a_rival_in_the_claims_and_a_new_teacher_is_judged(scored):
    claims = tables.claims_table(judge_claims(scored, {}), ABOUT).frame
    assert list(claims) == ["Claim", "GFT", "Novice"]
    assert list(claims["Claim"]) == ["Smaller gap than Base1", "Smaller gap than A third"]
