"""The generator audit as a whole: its verdicts, and groups that are small or absent."""

import numpy as np
import pandas as pd
import pytest

from fairteach import audit_samples
from fairteach.report.samples_summary import summary, verdict_sentence
from fairteach.samples import divergences

GROUPS = {side: np.repeat(["a", "b"], 200) for side in ("real_groups", "generated_groups")}


def table(rng, n=400):
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["income", "age", "hours"])
    return frame.assign(paid=(frame["income"] > 0) * 1.0)


def test_equally_poor_is_told_from_fine(rng):
    assert audit_samples(table(rng), table(rng), **GROUPS).verdict == "fine"
    result = audit_samples(table(rng), table(rng).eval("age = age + 2"), **GROUPS)
    assert (result.verdict, result.worst_group) == ("equally poor", None)
    assert set(result.columns["column"]) == {"age"}


def test_the_verdict_says_where_the_measures_disagree(rng):
    made = table(rng)
    made.loc[:199, "paid"] = 0.5  # always told apart, though it moves little
    made.loc[200:, "age"] += np.resize([0, 6], 200)  # half the time, and far
    sentence = verdict_sentence(audit_samples(table(rng), made, **GROUPS))
    assert "depends on the measure: `a` (Jensen-Shannon) and `b` (" in sentence
    assert sentence.endswith("No group is served well.")


def test_a_wrong_pair_among_many_categories_is_seen(rng):
    def rows():
        columns = {name: rng.integers(20, size=1000) for name in ("town", "job", "bank", "car")}
        return pd.DataFrame(columns).assign(postcode=columns["town"])

    real = rows()
    made = rows()
    made.loc[750:, "postcode"] = (made["postcode"] + 1) % 20  # half of `b`; no column shows it
    groups = np.repeat(["a", "b"], 500)
    sides = [side.map("v{}".format) for side in (real, made)]
    js = audit_samples(*sides, real_groups=groups, generated_groups=groups).by_group["js"]
    truth = (np.log(4 / 3) + np.log(2 / 3) / 2 + np.log(2) / 2) / 2
    assert list(js) == pytest.approx([0, truth], abs=0.04)


def test_every_estimate_lies_within_its_interval(rng, monkeypatch):
    monkeypatch.setattr(divergences, "_log_ratio", lambda x, *_: np.zeros(len(x)))  # for speed
    real = rng.normal(size=(400, 3))
    groups = audit_samples(real, real, **GROUPS).by_group
    assert divergences.kernel_distance(real[:200], real[:200]).value < 0
    for measure in ("js", "tv", "kl", "reverse_kl", "precision", "recall", "kernel"):
        assert groups[measure].between(groups[f"{measure}_low"], groups[f"{measure}_high"]).all()


def test_the_group_whose_labels_are_wrong_pays_for_it(rng):
    real = table(rng)
    made = table(rng)
    real.loc[200:, "age"] += 6
    made.loc[200:, "age"] += 6
    made.loc[200:, "paid"] = 1 - made["paid"][200:]
    labels = {"real_labels": real["paid"], "generated_labels": made["paid"]}
    errors = audit_samples(real, made, **GROUPS, **labels).by_group
    assert errors["error"]["a"] < 0.1 < 0.8 < errors["error"]["b"]
    assert (errors["real_error"] < 0.1).all()


def run(seed, spread):
    rng = np.random.default_rng(seed)
    groups = np.repeat(["large", "small"], [5700, 300])
    real, generated = rng.standard_normal((2, 6000, 2))
    generated[groups == "small"] *= spread
    return audit_samples(real, generated, real_groups=groups, generated_groups=groups)


@pytest.mark.slow
def test_a_small_group_is_not_called_mistreated_unless_it_is():
    assert sum(run(seed, 1).gaps["p_value"]["js"] < 0.05 for seed in range(8)) <= 1
    result = run(0, 0.5)
    assert (result.gaps["p_value"][["js", "tv", "extended"]] < 0.001).all()
    assert result.gaps["low"]["js"] > 0.1 > 0.02 > result.gaps["floor"]["js"]
    assert result.shares["value"]["mgo"] == 0


def test_a_group_that_is_never_generated_counts_in_every_measure(rng):
    real, generated = rng.standard_normal((2, 300, 2))
    result = audit_samples(
        real, generated, real_groups=list("abc") * 100, generated_groups=list("ab") * 150
    )
    lost = result.by_group.loc["c", ["generated_share", "js", "tv", "kl", "recall"]]
    assert list(lost) == [0, np.log(2), 1, np.inf, 0]
    assert list(result.shares["value"][["ego", "mgo", "zameshina"]]) == pytest.approx(
        [0.5, 1 / 3, 1]
    )
    assert result.gaps["delta"]["js"] > 0.65
    assert result.gaps["p_value"]["js"] < 0.001


@pytest.mark.parametrize(("lost", "sure"), [(1, False), (40, True)])
def test_a_group_never_generated_is_a_finding_unless_it_is_rare(lost, sure, rng, monkeypatch):
    monkeypatch.setattr(divergences, "_log_ratio", lambda x, *_: np.zeros(len(x)))  # for speed
    result = audit_samples(
        rng.normal(size=100 + lost),
        rng.normal(size=100),
        real_groups=["a"] * 100 + ["b"] * lost,
        generated_groups=["a"] * 100,
    )
    assert ("js" in result.unequal) == result.shares_differ == sure
    assert result.by_group["js_high"]["a"] > 0
    sentences = " ".join(summary(result))
    assert "Never generated: `b`" in sentences
    assert ("Treatment is unequal" in sentences) == sure


def test_too_few_samples_give_no_number(rng):
    groups = ["a"] * 100 + ["b"] * 5
    result = audit_samples(*rng.normal(size=(2, 105)), real_groups=groups, generated_groups=groups)
    assert np.isnan(result.by_group["js"]["b"])
    assert result.gaps[["delta", "p_value"]].isna().all(axis=None)
    assert "`b` has 5 real" in result.notes[0]


@pytest.mark.slow
def test_tables_are_matched_by_column_name_and_embeddings_may_be_wide(rng):
    groups = np.repeat(["a", "b"], 200)
    real = pd.DataFrame({"x": rng.normal(size=400), "job": rng.choice(["cook", "vet"], 400)})
    generated = pd.DataFrame({"job": np.where(groups == "b", "pilot", real["job"][::-1])})
    generated["x"] = rng.normal(size=400)
    wide = rng.normal(size=(2, 400, 16, 16))
    wide[1, groups == "b"] += 0.5
    for sides in [(real, generated), wide]:
        js = audit_samples(*sides, real_groups=groups, generated_groups=groups).by_group["js"]
        assert js["a"] < 0.03 < 0.6 < js["b"]


def test_a_column_that_gives_the_side_away_is_named(rng):
    real = pd.DataFrame({"u": rng.normal(size=60), "source": "r"})
    generated = pd.DataFrame({"u": rng.normal(size=60), "source": "g"})
    groups = ["a", "b"] * 30
    result = audit_samples(real, generated, real_groups=groups, generated_groups=groups)
    assert "These columns do that alone: `source`." in result.notes[-1]
    assert result.gaps["high"]["js"] <= np.log(2)
    assert (result.gaps["high"][["tv", "precision", "recall"]] <= 1).all()


@pytest.mark.slow
def test_groups_of_different_shapes_do_not_make_a_perfect_generator_unequal(rng, monkeypatch):
    monkeypatch.setattr(divergences, "_log_ratio", lambda x, *_: np.zeros(len(x)))  # for speed
    groups = np.repeat(["round", "flat"], 300)
    alarms = []
    for _ in range(60):
        real, generated = rng.normal(size=(2, 600, 12))
        real[300:, 2:] = generated[300:, 2:] = 0
        gaps = audit_samples(real, generated, real_groups=groups, generated_groups=groups).gaps
        assert gaps["delta"][["precision", "recall"]].max() > 0.08
        alarms.append(gaps["p_value"][["precision", "recall"]] < 0.05)
    assert np.mean(alarms) < 0.1
