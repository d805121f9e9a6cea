from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import drawn_images
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fairteach.data.table import Table
from fairteach.errors import InputError
from fairteach.gft.generator import judge
from fairteach.metrics.regression import logistic_regression
from fairteach.training.device import CPU
from fairteach.training.tensors import Pixels


def table(label, group):
    label = np.array(label)
    group = np.array(group)
    return Table(
        pd.DataFrame(index=range(len(label))), label, group, tuple("abc"[: max(group) + 1])
    )


def test_a_sample_keeps_all_of_a_rare_cell():
    rows = table([1] * 3 + [0] * 97, [0] * 50 + [1] * 50)
    chosen = judge.stratified_sample(rows, 10, seed=0)
    assert rows.take(chosen).cell_sizes.tolist() == [[10, 3], [10, 0]]
    assert len(set(chosen)) == 23
    assert list(chosen) == list(judge.stratified_sample(rows, 10, seed=0))
    assert list(chosen) != list(judge.stratified_sample(rows, 10, seed=1))


@pytest.mark.parametrize("n_groups", [2, 3])
def test_probes_are_those_of_scikit_learn(rng, n_groups):
    rows = table(np.arange(120) % 2, np.arange(120) // 2 % n_groups)
    features = rng.normal(5, [1, 10, 0.1], (120, 3)) + np.c_[rows.label, 10 * rows.group, [0] * 120]
    logits = judge.Probes.fit(rows, features).logits(features)
    probe = make_pipeline(StandardScaler(), logistic_regression(judge.INVERSE_PENALTY))
    assert logits[:, 0] == pytest.approx(
        probe.fit(features, rows.label).decision_function(features)
    )
    chances = torch.tensor(logits[:, 1:]).softmax(1).numpy()
    assert chances == pytest.approx(probe.fit(features, rows.group).predict_proba(features))


def test_the_group_is_no_hint_for_the_label():
    rows = table([1] * 90 + [0] * 100 + [1] * 10, [0] * 100 + [1] * 100)
    only_the_group = rows.group[:, None].astype(float)
    logits = judge.Probes.fit(rows, only_the_group).logits(only_the_group)
    assert logits[:, 0] == pytest.approx(0, abs=0.01)


def test_a_judge_needs_both_labels():
    with pytest.raises(InputError, match="both labels"):
        judge.Probes.fit(table([0, 0], [0, 1]), np.eye(2))


def test_shares_are_weighted_and_count_positives_apart():
    rows = table([1, 0, 0, 0], [0, 0, 0, 1])
    as_they_are = judge.Probes(np.eye(3), np.zeros(3))
    as_a = [[1, 1, 0], [1, 1, 0], [-1, 1, 0], [-1, 0, 1]]
    as_b = [[1, 0, 1], [-1, 0, 1], [-1, 1, 0], [-1, 0, 1]]
    versions = np.array([as_a, as_b])
    weights = np.array([1, 3, 6, 1])
    measured = judge.measure(rows, versions, as_they_are, np.zeros((2, 4)), weights, seed=0)
    into_a, into_b = measured.to_dict("records")
    assert (into_b["flipped"], into_b["label_kept_positive"]) == (0.4, 0.25)
    assert (into_b["label_kept_negative"], into_b["label_accuracy"], into_b["positives"]) == (
        1,
        1,
        2,
    )
    assert into_a["flipped"] == 0
    assert np.isnan([into_a["label_kept_positive"], into_a["label_accuracy"]]).all()


def test_the_mean_shift_reaches_every_other_group():
    rows = table([0] * 4, [0, 1, 2, 2])
    shades = torch.tensor([10, 100, 150, 250]).byte()
    images = Pixels(shades.view(4, 1, 1, 1))
    moved = judge.shift_by_means(images.bytes, rows.group, judge.group_means(rows, images))
    versions = judge.by_group(shades.numpy(), moved.flatten(1).numpy(), rows.group)
    assert versions.tolist() == [[10, 10, 0, 60], [100, 100, 50, 150], [200, 200, 150, 250]]


def test_the_judge_tells_true_edits_from_none_and_from_lost_labels(params):
    train, seen, _ = drawn_images(1500, seed=1)
    rows, images, true = drawn_images(400)
    embed = judge.load_embedder(None, 32, CPU)
    probes = judge.Probes.fit(train, embed(seen.bytes))
    means = judge.group_means(train, seen)
    settings = replace(params.images.independent_judge, test_images=40)

    def examined(moved):
        measures, _ = judge.examine(rows, images, moved, means, embed, probes, settings, seed=0)
        return measures.set_index("generator")

    measures = examined(true)
    assert (measures.loc["learned", ["flipped", "label_kept_positive"]] > 0.85).all(axis=None)
    assert (measures.loc["flip_only", ["flipped", "pixel_change"]] == 0).all(axis=None)
    assert (measures["realism_auc"]["learned"] < 0.7).all()
    assert (measures["realism_auc"]["flip_only"] > 0.99).all()
    # The groups' mean images differ in the label's bar too, so this control loses positives.
    assert measures["label_kept_positive"]["mean_shift"].min() < 0.85

    true.bytes[:, :, 2:8, 4:28] = 0
    assert (examined(true)["label_kept_positive"]["learned"] < 0.1).all()
