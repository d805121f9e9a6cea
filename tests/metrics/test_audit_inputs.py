"""Containers, labels, the favourable outcome and weights."""

import doctest
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import precision_score, recall_score

import fairteach
from fairteach import audit

Y, P, G = np.array([1, 0] * 4), np.array([1, 1, 1, 0, 1, 0, 0, 0]), np.repeat([0, 1], 4)


@pytest.mark.parametrize(
    ("spell", "groups", "pos_label"),
    [
        (lambda v: np.where(v, 1.0, -0.0), G, None),
        (lambda v: [Decimal(f"{each}.00") for each in v], G, None),
        (lambda v: v.astype(">i4"), G, None),
        (lambda v: 2 * v - 1, pa.table({"s": G, "r": G}), None),
        (lambda v: pl.Series(np.where(v, "Yes", "no")), pl.DataFrame({"g": G}), None),
        (lambda v: np.where(v, "approved", "denied"), {"g": G}, "approved"),
        (lambda v: pd.Series(1 - v, dtype="category"), pd.to_datetime(G, unit="D"), 0),
    ],
)
def test_every_spelling_gives_one_result(spell, groups, pos_label):
    found = audit(spell(Y), spell(P), sensitive_features=groups, pos_label=pos_label)
    pd.testing.assert_frame_equal(found.gaps, audit(Y, P, sensitive_features=G).gaps)
    assert ("is assumed to be the positive label" in " ".join(found.notes)) == (pos_label is None)


def test_tensors_give_the_same_result():
    torch = pytest.importorskip("torch")
    test_every_spelling_gives_one_result(
        lambda v: torch.tensor(v).bfloat16().requires_grad_(), list(torch.tensor(G)), None
    )


def test_the_favourable_outcome_is_never_guessed_from_the_alphabet():
    with pytest.raises(ValueError, match=r"`approved` and `denied`\. Say with pos_label"):
        audit(None, np.where(P, "approved", "denied"), sensitive_features=G)


def test_parity_needs_no_labels_and_nobody_need_be_approved():
    found = audit(y_pred=P, sensitive_features=G, given=Y).gaps["difference"]
    assert found.to_dict() == {"demographic_parity": 0.5, "conditional_parity": 0.5}
    found = audit(None, ["denied"] * 8, sensitive_features=G, pos_label="approved")
    assert found.by_group["positive_rate"].tolist() == [0, 0]


def test_weighted_rates_are_scikit_learns_and_the_scale_does_not_matter(rng):
    y, p, g = rng.integers(2, size=(3, 300))
    weight, score = rng.exponential(size=300), rng.random(300)
    found, scaled = (
        audit(y, p, sensitive_features=g, y_score=score, sample_weight=weight * scale)
        for scale in (1, 1024)
    )
    own = g == 1
    expected = [
        recall_score(y[own], p[own], sample_weight=weight[own]),
        precision_score(y[own], p[own], sample_weight=weight[own]),
        np.average(score[own], weights=(weight * y)[own]),
        own.sum(),
    ]
    ours = found.by_group.loc[1, ["tpr", "precision", "mean_score_positive", "count"]]
    assert ours.tolist() == pytest.approx(expected)
    pd.testing.assert_frame_equal(found.gaps, scaled.gaps)
    plain, equal = (
        audit(y, p, sensitive_features=g, y_score=score, sample_weight=w).gaps
        for w in (None, np.full(300, 3))
    )
    pd.testing.assert_frame_equal(plain, equal)


def test_a_group_with_no_weight_has_no_rate():
    found = audit(Y, P, sensitive_features=G, y_score=P, sample_weight=G)
    assert found.gaps["difference"].isna().all()


@pytest.mark.parametrize(
    ("weight", "message"),
    [(-G, "negative in row 5"), (0 * G, "Every weight is 0"), (G[1:], "sample_weight has 7")],
)
def test_bad_weights_are_refused(weight, message):
    with pytest.raises(ValueError, match=message):
        audit(Y, P, sensitive_features=G, sample_weight=weight)


@pytest.mark.parametrize("name", ["audit", "audit_samples", "EGTLoss"])
def test_the_docstrings_examples_are_true(name):
    if name == "EGTLoss":
        pytest.importorskip("torch")
    example = doctest.DocTestParser().get_doctest(getattr(fairteach, name).__doc__, {}, name, "", 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert failed == 0 < attempted
