"""Small versions of benchmarks/audits.py, and the edge cases."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from threadpoolctl import threadpool_limits

from fairteach import audit_samples
from fairteach.samples import divergences
from fairteach.samples.divergences import compare
from fairteach.samples.shares import measure_shares


@pytest.fixture(autouse=True)
def _one_thread():
    with threadpool_limits(1):
        yield


def exact(q_density):
    x, step = np.linspace(-10, 10, 20_001, retstep=True)
    p, q = stats.norm.pdf(x), q_density(x) + 1e-300
    js = (stats.entropy(p, p + q) + stats.entropy(q, p + q)) / 2
    return js, np.abs(p - q).sum() * step / 2


def bimodal(x):
    return (stats.norm.pdf(x, -0.95, 0.3122) + stats.norm.pdf(x, 0.95, 0.3122)) / 2


@pytest.mark.parametrize(
    ("change", "density"),
    [
        (lambda z, sign: z + 1, stats.norm(1).pdf),
        (lambda z, sign: z / 2, stats.norm(0, 0.5).pdf),
        (lambda z, sign: 0.3122 * z + 0.95 * sign, bimodal),
    ],
    ids=["shift", "halved spread", "bimodal"],
)
def test_divergences_are_near_the_truth(change, density, rng):
    real, generated = rng.standard_normal((2, 2500, 3))
    generated[:, 0] = change(generated[:, 0], rng.choice([-1, 1], 2500))
    found = compare(real, generated, seed=0)
    assert (found["js"][0], found["tv"][0]) == pytest.approx(exact(density), abs=0.03)


def test_kl_and_its_reverse_and_precision_and_recall_are_the_right_way_round(rng):
    real, narrow = rng.standard_normal((900, 2)), rng.standard_normal((900, 2)) * [0.5, 1]
    found = {name: value for name, (value, _) in compare(real, narrow, seed=0).items()}
    assert found["reverse_kl"] == pytest.approx(0.318, abs=0.06)
    assert found["kl"] == pytest.approx(0.807, abs=0.25)
    assert found["recall"] < 0.9 < found["precision"]


def run(seed, spread):
    rng, groups = np.random.default_rng(seed), np.repeat(["large", "small"], [5700, 300])
    real, generated = rng.standard_normal((2, 6000, 2))
    generated[groups == "small"] *= spread
    return audit_samples(real, generated, real_groups=groups, generated_groups=groups)


@pytest.mark.slow
def test_a_small_group_is_not_called_mistreated_unless_it_is():
    assert sum(run(seed, 1).gaps["p_value"]["js"] < 0.05 for seed in range(8)) <= 1
    found = run(0, 0.5)
    assert (found.gaps["p_value"][["js", "tv", "extended"]] < 0.001).all()
    assert found.gaps["low"]["js"] > 0.1 > 0.02 > found.gaps["floor"]["js"]
    assert found.shares["value"]["mgo"] == 0


def test_the_share_criteria(rng):
    found = measure_shares(np.array([500, 300, 200]), np.array([600, 300, 100]), rng)
    tan = stats.entropy([0.6, 0.3, 0.1], [1, 1, 1])
    assert list(found["value"]) == pytest.approx([0.5, 0.1, np.sqrt(0.02), tan, 0.5])
    assert (found["floor"] < found["low"]).all()
    assert (measure_shares(np.array([50, 50]), np.array([52, 48]), rng)["low"] == 0).all()


def test_a_group_that_is_never_generated_counts_in_every_measure(rng):
    real, generated = rng.standard_normal((2, 300, 2))
    found = audit_samples(
        real, generated, real_groups=list("abc") * 100, generated_groups=list("ab") * 150
    )
    lost = found.by_group.loc["c", ["generated_share", "js", "tv", "kl", "recall"]]
    assert list(lost) == [0, np.log(2), 1, np.inf, 0]
    assert list(found.shares["value"][["ego", "mgo", "zameshina"]]) == pytest.approx(
        [0.5, 1 / 3, 1]
    )
    assert found.gaps["delta"]["js"] > 0.65
    assert found.gaps["p_value"]["js"] < 0.001


def test_too_few_samples_give_no_number(rng):
    groups = ["a"] * 100 + ["b"] * 5
    found = audit_samples(*rng.normal(size=(2, 105)), real_groups=groups, generated_groups=groups)
    assert np.isnan(found.by_group["js"]["b"])
    assert found.gaps[["delta", "p_value"]].isna().all(axis=None)
    assert "`b` has 5 real" in found.notes[0]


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


@pytest.mark.parametrize(
    ("generated", "message"),
    [
        ({"x": [1, 2], "z": [1, 2]}, "Only one side has: y, z"),
        ({"x": [1, 2], "y": ["u", "v"]}, "`y` has numbers in the real samples and text in the gen"),
        ({"x": [1, 2], "y": [1, np.inf]}, "`y` of the generated samples is infinite in row 2"),
    ],
)
def test_a_fault_is_named(generated, message):
    real, groups = pd.DataFrame({"x": [1, 2], "y": [3, 4]}), ["a", "b"]
    with pytest.raises(ValueError, match=message):
        audit_samples(real, pd.DataFrame(generated), real_groups=groups, generated_groups=groups)


@pytest.mark.slow
def test_groups_of_different_shapes_do_not_make_a_perfect_generator_unequal(rng, monkeypatch):
    monkeypatch.setattr(divergences, "_log_ratio", lambda x, seed: np.zeros(len(x)))  # for speed
    groups, alarms = np.repeat(["round", "flat"], 300), []
    for _ in range(60):
        real, generated = rng.normal(size=(2, 600, 12))
        real[300:, 2:] = generated[300:, 2:] = 0
        gaps = audit_samples(real, generated, real_groups=groups, generated_groups=groups).gaps
        assert gaps["delta"][["precision", "recall"]].max() > 0.08
        alarms.append(gaps["p_value"][["precision", "recall"]] < 0.05)
    assert np.mean(alarms) < 0.1
