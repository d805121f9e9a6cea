"""The fixed mixes, by what the student is shown."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fairteach.baselines import fixed_mixes
from fairteach.baselines.registry import METHODS

any_sizes = arrays(int, st.tuples(st.integers(2, 5), st.just(2)), elements=st.integers(1, 500))


def shown(mix, sizes):
    """The weight that the student sees, by [group shown, label]."""
    return np.einsum("gyv,gy->vy", mix(sizes), sizes)


def test_the_six_bases_on_two_groups():
    sizes = np.array([[10, 10], [20, 60]])
    assert shown(fixed_mixes.real, sizes).tolist() == [[10, 10], [20, 60]]
    assert shown(fixed_mixes.counterfactual, sizes).tolist() == [[20, 60], [10, 10]]
    assert shown(fixed_mixes.random, sizes).tolist() == [[15, 35], [15, 35]]
    assert shown(fixed_mixes.balanced, sizes).tolist() == [[17.5, 32.5], [12.5, 37.5]]
    np.testing.assert_allclose(shown(fixed_mixes.fixed_ratio, sizes), [[19, 55], [11, 15]])
    np.testing.assert_allclose(shown(fixed_mixes.reverse, sizes), [[20, 60], [10, 10]])
    assert fixed_mixes.reverse(sizes)[0].tolist() == [[1, 0], [1, 0]]  # the small cells stay real


def test_a_level_of_bias_sharpens_the_bias_that_is_there():
    weights = shown(lambda sizes: fixed_mixes.biased(sizes, 0.9), np.array([[10, 10], [70, 10]]))
    np.testing.assert_allclose(weights, [[5, 45], [45, 5]])


@given(any_sizes)
def test_every_mix_keeps_each_labels_weight(sizes):
    for mix in (method.mix for method in METHODS.values() if method.mix):
        assert (mix(sizes) >= 0).all()
        np.testing.assert_allclose(shown(mix, sizes).sum(0), sizes.sum(0))


@given(any_sizes)
def test_balanced_makes_the_groups_equally_large(sizes):
    np.testing.assert_allclose(shown(fixed_mixes.balanced, sizes).sum(1), sizes.sum() / len(sizes))


@given(any_sizes)
def test_reweighing_makes_label_and_group_independent(sizes):
    weights = shown(fixed_mixes.reweighing, sizes)
    np.testing.assert_allclose(weights[:, 1] / weights.sum(1), sizes[:, 1].sum() / sizes.sum())
