"""The figures and the words of `teach`'s report, on predictions whose rates are known."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_ratio
from scipy.stats import binomtest

from fairteach.fit.evidence import compare_predictions
from fairteach.fit.settings import Goal
from fairteach.fit.terms import Terms
from fairteach.metrics.intervals import ratio_intervals
from fairteach.metrics.labels import TwoClasses
from fairteach.report import teach_answer as answer
from fairteach.report import teach_sentences as sentences
from fairteach.report import teach_tables as tables
from fairteach.report.render import for_json
from fairteach.report.teach_json import comparison_json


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


def report_on(rows, limit=0.05, criterion="equalized_odds", favourable=1, groups="ab", **point):
    goal = Goal(criterion=criterion, max_gap=limit, **point)
    return compare_predictions(rows, Terms(goal, list(groups), TwoClasses(favourable)), 1)


def fair_rows(rng, sizes):
    """The model is right four times in five, in every group."""
    label = rng.integers(0, 2, sum(sizes.values()))
    guess = label ^ (rng.random(len(label)) < 0.2)
    group = np.repeat(list(sizes), list(sizes.values()))
    return pd.DataFrame({"group": group, "label": label, "before": guess, "prediction": guess})


def notes(report):
    table = tables.models(report).frame.set_index("Model")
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
    assert (report.verdict.outcome, report.after.gap.value) == (verdict, 0.25)
    assert notes(report).get("After") == mark
    assert report.constant.error.value == pytest.approx(0.2)
    gained, lost = sentences.who_gained(report)
    assert gained.startswith(f"`a` gained in accuracy: {2 * copies:,} more of its")
    assert lost.startswith(f"`b` lost in accuracy: {copies} fewer of its")
    assert lost.endswith("for 60.0 % of it, against 80.0 % before.")


def test_the_results_read_well_at_a_prompt():
    report = report_on(known_rows(500), 0.3)
    assert report.verdict.met
    assert repr(report.verdict).startswith("Met: the model keeps the tolerance of 0.3.")
    assert not report_on(known_rows(10), 0.3).verdict
    assert repr(report.after) == "error 10.0% (9.2% to 10.9%), gap 0.250 (0.228 to 0.267)"
    assert report.after.by_group["tpr"].to_dict() == {"a": 1, "b": 0.75}
    assert report.after.by_group.loc["b", "tpr_low"] < 0.75


def test_a_sure_gap_is_not_put_down_to_the_noise_of_a_rare_label():
    negatives = {"group": [*"ab"] * 1000, "label": 0, "before": [1, 0] * 200 + [0] * 1600}
    positives = {"group": [*"ab"] * 10, "label": 1, "before": [1, 1, 0, 0] * 5}
    rows = pd.concat(map(pd.DataFrame, (negatives, positives)), ignore_index=True)
    before, after, _ = sentences.gaps_and_cost(report_on(rows.assign(prediction=rows["label"])))
    assert "0.200 is within its noise floor" in before
    assert "a gap of at least 0.1" in before
    assert "at least" not in after


def test_the_headline_names_the_groups_and_gives_each_gap_its_own_noise_floor():
    report = report_on(known_rows(100))
    before, after, cost = sentences.gaps_and_cost(report)
    assert "100.0 % of the rows with `label=1` are flagged in `b`, and 50.0 % in `a`" in before
    assert "100.0 % of the rows with `label=1` are flagged in `a`, and 75.0 % in `b`" in after
    for sentence, side, pooled in [(before, "before", 0.75), (after, "after", 0.875)]:
        floor = getattr(report, side).noise_floor
        spread = np.sqrt(pooled * (1 - pooled) * 2 / 400)
        assert floor == pytest.approx(spread * np.sqrt(2 / np.pi), rel=0.1)
        assert f"beyond its noise floor ({floor:.3f} on average" in sentence
    assert "from 20.0 % to 10.0 %" in cost
    assert cost.endswith("A constant model has 20.0 %.")


def test_equal_opportunity_is_among_the_rows_with_the_favourable_label():
    reports = (report_on(known_rows(100), 0.1, "equal_opportunity", good) for good in (0, 1))
    assert [report.after.gap.value for report in reports] == [0, 0.25]


def test_a_constant_model_does_not_pass_for_a_fair_one():
    report = report_on(known_rows(500).assign(prediction=1))
    assert report.verdict.outcome == "not_met"
    assert "nearly constant" in str(report.verdict)
    assert notes(report)["After"] == "nearly constant"
    assert "no better than a constant model's 20.0 %" in sentences.gaps_and_cost(report)[2]


def test_no_error_on_a_few_rows_is_no_certainty():
    rows = known_rows(2)
    found = report_on(rows.assign(prediction=rows["label"])).after
    assert found.error[1:] == pytest.approx(binomtest(0, 20).proportion_ci(method="wilson"))
    assert found.balanced_error.high > 0.2


def intervals(tree):
    for key, value in tree.items():
        if key == "interval" and value:
            yield value
        elif isinstance(value, dict) and key not in ("change", "ratios"):
            yield from intervals(value)


@pytest.mark.parametrize("seed", range(12))
def test_on_a_handful_of_rows_every_interval_is_within_0_and_1_and_all_can_be_said(seed):
    rng, n_rows = np.random.default_rng(seed), seed + 1
    rows = pd.DataFrame(rng.integers(0, 2, (n_rows, 3)), columns=["label", "before", "prediction"])
    criterion = ["equalized_odds", "equal_opportunity", "demographic_parity"][seed % 3]
    rows["group"] = rng.choice(list("abc"), n_rows)
    report = report_on(rows, criterion=criterion, min_ratio=0.8, flag_rate=0.3)
    assert report.reason_to_keep() in (None, "meets_limits", "no_gain")
    assert all(0 <= low <= high <= 1 for low, high in intervals(for_json(comparison_json(report))))
    said = [*sentences.gaps_and_cost(report), *sentences.who_gained(report)]
    said += [answer.gaps(report), answer.cost(report), *sentences.small_groups(report.verdict.gap)]
    said += [str(report.verdict), *answer.limits(report)]
    for table in (tables.models, tables.rates, tables.ratios):
        said.append(table(report).frame.to_string())
    assert not {"nan", "inf", "none"} & set(" ".join(said).lower().split())


@pytest.mark.parametrize(("limit", "verdict"), [(0.3, "met"), (0.2, "not_met")])
def test_the_rows_that_are_said_to_settle_a_verdict_do_and_fewer_do_not(limit, verdict):
    report = report_on(known_rows(20), limit)
    check = report.verdict.gap
    assert (check.outcome, check.supposing) == ("cannot_tell", "as_measured")
    assert 0 <= float(str(report.verdict).split()[-1][:-1]) - check.measured.high < 0.001
    copies = check.rows_to_settle // 10
    assert report_on(known_rows(copies), limit).verdict.outcome == verdict
    assert report_on(known_rows(int(0.8 * copies)), limit).verdict.outcome == "cannot_tell"


def test_the_rows_for_a_model_with_no_gap_are_those_of_a_power_calculation(rng):
    report = report_on(fair_rows(rng, {"a": 400, "b": 400}), 0.05, "demographic_parity")
    check = report.verdict.gap
    each = 2 * 0.25 * ((1.645 + 1.282) / 0.05) ** 2
    assert check.supposing == "no_gap"
    assert check.rows_to_settle == pytest.approx(2 * each, rel=0.1)


def test_a_small_group_is_not_shown_and_the_others_get_their_own_bound(rng):
    report = report_on(rows := fair_rows(rng, {"a": 8000, "b": 8000, "c": 60}), groups="abc")
    check = report.verdict.gap
    assert (report.verdict.outcome, check.not_shown) == ("cannot_tell", ["c"])
    assert check.among_shown.outcome == "met"
    assert "not demonstrated for `c`" in sentences.small_groups(check)[0]
    assert answer.limits(report)[0].startswith("`c` has too few rows with")
    assert report_on(rows, check.reachable, groups="abc").verdict.met


@pytest.mark.parametrize(
    ("point", "verdict"),
    [
        ({"min_ratio": 0.7, "flag_rate": 0.701}, "met"),
        ({"flag_rate": 0.705}, "cannot_tell"),
        ({"min_ratio": 0.8}, "not_met"),
        ({"min_ratio": 0.745}, "cannot_tell"),
        ({"flag_rate": 0.6}, "not_met"),
        ({"flag_rate": 0.715}, "cannot_tell"),
    ],
)
def test_the_verdict_covers_the_ratio_and_the_budget(point, verdict):
    """The model flags 80 % of one group, and 60 % of the other."""
    assert report_on(known_rows(1000), 0.3, **point).verdict.outcome == verdict


@pytest.mark.parametrize("good", [0, 1])
def test_ratios_are_of_the_favourable_prediction(good):
    rows = known_rows(50)
    report = report_on(rows, favourable=good, min_ratio=0.8)
    favoured = rows["prediction"] == good
    least = demographic_parity_ratio(rows["label"], favoured, sensitive_features=rows["group"])
    assert report.verdict.ratio.measured.value == pytest.approx(least)
    assert report.ratios["b"]["positive_rate"].after.value == pytest.approx([2, 0.75][good])


def test_the_interval_of_a_ratio_covers(rng):
    sizes = np.array([60, 300])
    found = np.array(
        [
            ratio_intervals(hits, sizes).at((0, 1))
            for hits in rng.binomial(sizes, [0.1, 0.25], (1000, 2))
        ]
    )
    assert 0.93 < ((found[:, 1] <= 0.4) & (found[:, 2] >= 0.4)).mean() < 0.98


def test_a_miss_counts_as_often_as_the_cost_ratio_says():
    report = report_on(known_rows(10), cost_ratio=3)
    assert report.after.errors["weighted_error"].value == pytest.approx(3 / (3 * 8 + 2))
    assert report.change["weighted_error"].value == pytest.approx(-3 / (3 * 8 + 2))


@pytest.mark.parametrize(
    ("after", "good", "words"),
    [
        ("0111101111", 1, "closer by helping `a`."),
        ("0110001100", 1, "closer by harming `b`, with no clear help to `a`."),
        ("0111001110", 1, "closer by helping `a` and by harming `b`."),
        ("0111101111", 0, "closer by harming `a`, with no clear help to `b`."),
        ("0110001111", 1, "no closer."),
    ],
)
def test_helping_is_told_from_harming(after, good, words):
    rows = known_rows(50).assign(prediction=list(map(int, after)) * 50)
    report = report_on(rows, favourable=good)
    assert words in sentences.levelling(report.levelling, report.terms)


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ("0111001110", "0111001110", "meets_limits"),
        ("0111001110", "0111101111", None),  # ours errs less
        ("0110001111", "0111001110", None),  # ours is fairer
        ("0111001111", "0110001111", "no_gain"),
    ],
)
def test_keep_yours_only_if_ours_is_no_better(before, after, reason):
    guesses = {"before": before, "prediction": after}
    rows = known_rows(500).assign(**{k: list(map(int, v)) * 500 for k, v in guesses.items()})
    assert report_on(rows).reason_to_keep() == reason


def test_yours_is_said_to_meet_a_limit_only_where_the_rows_show_it(rng):
    report = report_on(fair_rows(rng, {"a": 300, "b": 300}), 0.08)
    assert report.before.gap.value < 0.08 < report.before.gap.high
    assert report.reason_to_keep() == "no_gain"


def test_copies_of_a_row_narrow_no_interval(rng):
    rows = fair_rows(rng, {"a": 400, "b": 400})
    rows["prediction"] ^= rng.random(800) < 0.1
    copies = rows.assign(unit=rows.index).loc[rows.index.repeat(10)]
    limits = {"min_ratio": 0.8, "flag_rate": 0.5}
    once, repeated = (comparison_json(report_on(each, **limits)) for each in (rows, copies))
    np.testing.assert_allclose(list(intervals(repeated)), list(intervals(once)), atol=0.003)
    change = repeated["change"]["error"]["interval"]
    assert change == pytest.approx(once["change"]["error"]["interval"], abs=0.004)
    assert repeated["verdict"] == once["verdict"]


def test_the_bound_on_a_gap_is_one_sided_and_covers_among_repeated_people(rng):
    """A person's 8 rows have her own chance of a flag, whose mean differs by 0.2 between groups."""
    terms = Terms(Goal(criterion="demographic_parity", max_gap=0.05), ["a", "b"])
    rows = pd.DataFrame(
        {"group": np.repeat([*"ab"], 800), "label": 0, "unit": np.arange(1600) // 8}
    )
    bounds = []
    for _ in range(300):
        chance = np.append(rng.beta(0.6, 0.4, 100), rng.beta(0.4, 0.6, 100))
        bounds.append(terms.gap(terms.tally(rows, rng.random(1600) < chance.repeat(8))).high)
    assert 0.92 <= np.mean(np.array(bounds) >= 0.2) <= 0.975
