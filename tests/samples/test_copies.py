"""Copies of real samples."""

from fairteach.samples.copies import find_copies


def test_exact_and_near_copies_are_traced_to_their_originals(rng):
    real, generated = rng.normal(size=(2, 200, 12))
    generated[:20] = real[100:120]
    generated[20:30] = real[120:130] + 0.01
    copies = find_copies(real, generated, rng)
    assert list(copies.pairs["generated"]) == list(range(30))
    assert list(copies.pairs["real"]) == list(range(100, 130))
    assert copies.share == {"exact": 0.1, "near": 0.05}
    assert copies.beyond_chance


def test_repeats_that_real_samples_have_too_are_no_finding(rng):
    real, generated = rng.integers(2, size=(2, 200, 1)).astype(float)
    copies = find_copies(real, generated, rng)
    assert copies.share == copies.floor == {"exact": 1, "near": 0}
    assert not copies.beyond_chance
