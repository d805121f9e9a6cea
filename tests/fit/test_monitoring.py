import json
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import fairteach as command

import fairteach
from fairteach.data.settings import Dialect
from fairteach.data.simulate import simulate
from fairteach.errors import ShiftWarning
from fairteach.fit import monitoring
from fairteach.flips.flip_test import flip_test

ROWS = simulate(3000, 0)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("monitoring") / "model"
    fairteach.teach(ROWS, label="hired", group="team", max_gap=0.2).save(path)
    return path


@pytest.fixture
def predict(folder, tmp_path):
    def _predict(rows):
        rows.to_csv(tmp_path / "new.csv", index=False)
        return command(
            "predict", folder, tmp_path / "new.csv", "--out", tmp_path / "out.csv"
        ).output

    return _predict


def saved(X, y, group, folder):
    fairteach.GFTClassifier(group_columns=group, max_gap=1).fit(X, y).save(folder)
    return fairteach.load(folder)


def test_new_rows_like_the_old_get_the_answer_and_no_alarm(predict):
    lines = predict(simulate(500, 1)).splitlines()
    assert "500 rows" in lines[0]
    assert "in training" in lines[0]
    assert len(" ".join(lines).split()) < 45


def test_a_shift_names_the_column_behind_it_and_not_one_that_only_moved(folder, predict):
    rows = simulate(500, 1)
    rows = rows.assign(income=rows["income"] * 0.6, region=rows["region"].iloc[0])
    output = predict(rows)
    assert "The share predicted 1 fell" in output
    assert "Behind it: `income` averages" in output
    assert "`region`" not in output
    with pytest.warns(ShiftWarning, match="`income` averages"):
        fairteach.load(folder).predict(rows)


def test_ordinary_batches_raise_no_alarm(folder, rng):
    model = fairteach.load(folder)
    scored = model.score_rows(simulate(20_000, 1), Dialect())
    alarms = []
    for size in [25, 100, 1000, 5000] * 50:
        rows = rng.choice(20_000, size, replace=False)
        alarms += monitoring.shift(model, scored.matrix[rows], scored.score[rows])
        alarms += monitoring.seen_before(model, scored.matrix[rows])
    assert alarms == []


def test_the_flip_tests_own_rows_are_no_shift(folder):
    rows = simulate(300, 1).drop(columns="hired")
    model = fairteach.load(folder)
    with warnings.catch_warnings():
        warnings.simplefilter("error", ShiftWarning)
        result = flip_test(
            lambda X: model.predict(X.assign(income=X["income"] * 0.6)), rows, group_columns="team"
        )
    assert 0 <= result.rate <= 1


def test_the_training_file_is_known_again_in_any_order_and_in_part(folder, predict):
    n_rows = fairteach.load(folder).training.n_rows
    amount = "all" if n_rows == len(ROWS) else f"{n_rows:,}"
    assert f"learnt from {amount} of these rows" in predict(ROWS.iloc[::-1, ::-1])
    assert "learnt from about" in predict(pd.concat([ROWS[:2500], simulate(500, 1)]))


def test_new_rows_that_equal_old_ones_by_coincidence_are_not_training_rows(rng, tmp_path):
    rows = pd.DataFrame(rng.choice(["x", "y", "z"], (4000, 4)), columns=list("abcg"))
    model = saved(
        rows[:2000], rng.random(2000) < 0.2 + 0.6 * (rows["a"][:2000] == "x"), "g", tmp_path / "m"
    )
    assert monitoring.seen_before(model, model.score_rows(rows[2000:], Dialect()).matrix) == []
    assert monitoring.seen_before(model, model.score_rows(rows[:2000], Dialect()).matrix) != []


@pytest.mark.parametrize("n_rows", [200, 1000])
def test_what_is_stored_are_sums_of_many_rows(n_rows, tmp_path):
    X = simulate(n_rows, 0)
    saved(X.drop(columns="hired"), X["hired"], "team", tmp_path / "m")
    training = json.loads((tmp_path / "m/model.json").read_text())["training"]
    assert len(training["sketch"]["sums"]) <= n_rows / 25
    assert not np.isin(X["income"], [*training["means"], *training["sketch"]["sums"]]).any()


def test_the_hash_of_a_row_never_changes():
    """Stored sketches depend on it. This is SplitMix64's first output from the seed 0."""
    assert monitoring._mixed(np.array([0x9E3779B97F4A7C15], np.uint64))[0] == 0xE220A8397B1DCDAF
