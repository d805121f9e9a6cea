import numpy as np

from fairteach.metrics.intervals import bootstrap, deal_folds


def test_a_bootstrap_sample_is_as_large_as_the_original_and_like_it():
    samples = bootstrap([30, 0, 70], 2000, np.random.default_rng(0))
    assert (samples.sum(1) == 100).all()
    np.testing.assert_allclose(samples.mean(0), [30, 0, 70], atol=0.5)


def test_each_stratum_is_dealt_out_evenly():
    label, group = np.random.default_rng(0).integers(2, size=(2, 103))
    fold = deal_folds(103, 5, 0, [label, group])
    for cell in range(4):
        assert np.ptp(np.bincount(fold[label * 2 + group == cell], minlength=5)) <= 1


def test_the_seed_fixes_the_folds():
    assert np.bincount(deal_folds(10, 3, 0)).tolist() == [4, 3, 3]
    assert (deal_folds(50, 3, 1) == deal_folds(50, 3, 1)).all()
    assert (deal_folds(50, 3, 1) != deal_folds(50, 3, 2)).any()
