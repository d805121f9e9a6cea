"""The figures and the words of `teach`'s report, on predictions whose rates are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from fairteach.evaluation.held_out import weigh
from fairteach.report import taught
from fairteach.teaching.settings import Goal


def known_rows(copies):
    """The true positive rates are 0.5 and 1 before teaching, and 1 and 0.75 after."""
    return pd.DataFrame(
        {
            "group": [*"aaaaa", *"bbbbb"] * copies,
            "label": [0, 1, 1, 1, 1] * 2 * copies,
            "before": [0, 1, 1, 0, 0, 0, 1, 1, 1, 1] * copies,
            "prediction": [0, 1, 1, 1, 1, 0, 1, 1, 1, 0] * copies,
        }
    )


def report_on(rows, limit=0.05, criterion="equalized_odds", favourable=1):
    goal = Goal(criterion=criterion, max_gap=limit)
    return weigh(rows, ["a", "b"], goal, 0.8, favourable) | {"rows": {"held_out": len(rows)}}


def notes(report):
    table = taught.comparison(report).frame.set_index("Model")
    return table["Note"].to_dict() if "Note" in table else {}


@pytest.mark.parametrize(
    ("copies", "limit", "verdict", "mark"),
    [
        (500, 0.3, "met", None),
        (500, 0.2, "not_met", "missed the tolerance"),
        (10, 0.3, "cannot_tell", None),
        (10, 0.2, "cannot_tell", "missed the tolerance, perhaps by chance"),
    ],
)
def test_the_verdict_and_the_words_on_a_known_gap(copies, limit, verdict, mark):
    report = report_on(known_rows(copies), limit)
    assert (report["verdict"], report["after"]["gap"]["value"]) == (verdict, 0.25)
    assert notes(report).get("After") == mark
    assert report["constant"]["error"]["value"] == pytest.approx(0.2)
    gained, lost = taught.who_gained(report)
    assert gained.startswith(f"`a` gained: {2 * copies:,} more of its")
    assert lost.startswith(f"`b` lost: {copies} fewer of its")
    assert lost.endswith("goes to 60.0 % of it, against 80.0 % before.")


def test_the_headline_names_the_groups_and_gives_each_gap_its_own_noise_floor():
    report = report_on(known_rows(100))
    before, after, cost = taught.headline(report)
    assert "100.0 % of the rows with label 1 are flagged in `b`, and 50.0 % in `a`" in before
    assert "100.0 % of the rows with label 1 are flagged in `a`, and 75.0 % in `b`" in after
    for sentence, side, pooled in [(before, "before", 0.75), (after, "after", 0.875)]:
        floor = report[side]["gap"]["noise_floor"]
        spread = np.sqrt(pooled * (1 - pooled) * 2 / 400)
        assert floor == pytest.approx(spread * np.sqrt(2 / np.pi), rel=0.1)
        assert f"beyond its noise floor ({floor:.3f} on average" in sentence
    assert "from 20.0 % to 10.0 %" in cost
    assert cost.endswith("A constant model has 20.0 %.")


def test_equal_opportunity_is_among_the_rows_with_the_favourable_label():
    reports = (report_on(known_rows(100), 0.1, "equal_opportunity", good) for good in (0, 1))
    assert [report["after"]["gap"]["value"] for report in reports] == [0, 0.25]


def test_a_constant_model_does_not_pass_for_a_fair_one():
    report = report_on(known_rows(500).assign(prediction=1))
    assert report["verdict"] == "met"
    assert "nearly constant" in taught.verdict(report)
    assert notes(report)["After"] == "nearly constant"
    assert "no better than a constant model's 20.0 %" in taught.headline(report)[2]


def test_no_error_on_a_few_rows_is_no_certainty():
    rows = known_rows(2)
    found = report_on(rows.assign(prediction=rows["label"]))["after"]
    assert found["error"]["interval"] == list(binomtest(0, 20).proportion_ci(method="wilson"))
    assert found["balanced_error"]["interval"][1] > 0.2


def intervals(tree):
    for key, value in tree.items():
        if key == "interval" and value:
            yield value
        elif isinstance(value, dict) and key != "change":
            yield from intervals(value)


@pytest.mark.parametrize("seed", range(12))
def test_on_a_handful_of_rows_every_interval_is_within_0_and_1_and_all_can_be_said(seed):
    rng, n_rows = np.random.default_rng(seed), seed + 1
    rows = pd.DataFrame(rng.integers(0, 2, (n_rows, 3)), columns=["label", "before", "prediction"])
    criterion = ["equalized_odds", "equal_opportunity", "demographic_parity"][seed % 3]
    report = report_on(rows.assign(group=rng.choice(list("abc"), n_rows)), criterion=criterion)
    assert all(0 <= low <= high <= 1 for low, high in intervals(report))
    said = [*taught.headline(report), taught.verdict(report), *taught.who_gained(report)]
    tables = [table(report).frame.to_string() for table in (taught.comparison, taught.rates)]
    assert "nan" not in " ".join([*said, *tables]).lower()
