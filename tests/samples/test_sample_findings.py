"""The distances, the oracle and the verdict of the generator audit, against known answers."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import sqrtm
from sklearn.metrics.pairwise import polynomial_kernel

from fairteach import audit_samples
from fairteach.samples.divergences import frechet_distance, kernel_distance
from fairteach.samples.oracle import OracleCounts


@pytest.mark.parametrize("shape", [(700, 5), (40, 30)])
def test_the_distances_are_those_of_scipy_and_scikit_learn(shape, rng):
    x, y = rng.normal(size=shape), rng.normal(0.3, 1, shape) @ rng.normal(size=shape[1:] * 2)
    a, b, n = np.cov(x.T), np.cov(y.T), len(x)
    frechet = ((x.mean(0) - y.mean(0)) ** 2).sum() + np.trace(a + b - 2 * sqrtm(a @ b).real)
    assert frechet_distance(x, y) == pytest.approx(frechet)
    within = [polynomial_kernel(side) for side in (x, y)]
    kernel = sum(k.sum() - k.trace() for k in within) / (n * (n - 1))
    assert kernel_distance(x, y)[0] == pytest.approx(kernel - 2 * polynomial_kernel(x, y).mean())


def test_a_weak_oracles_shares_are_corrected_and_its_intervals_cover(rng):
    rates, truth, covered, shares = np.array([[0.85, 0.15], [0.15, 0.85]]), [0.1, 0.9], [], []
    for _ in range(400):
        said, confusion = rng.multinomial(2000, truth @ rates), rng.multinomial(1000, rates)
        counts = OracleCounts(said, np.zeros(2, int), confusion)
        low, high = counts.intervals(rng, 400, 0.05)[:, 0]
        covered.append(low <= truth[0] <= high)
        shares.append(counts.shares[0])
    assert np.mean(shares) == pytest.approx(0.1, abs=0.005)
    assert 0.92 <= np.mean(covered) <= 0.98


def table(rng, n=400):
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["income", "age", "hours"])
    return frame.assign(paid=(frame["income"] > 0) * 1.0)


GROUPS = {side: np.repeat(["a", "b"], 200) for side in ("real_groups", "generated_groups")}


def test_equally_poor_is_told_from_fine(rng):
    assert audit_samples(table(rng), table(rng), **GROUPS).verdict == "fine"
    found = audit_samples(table(rng), table(rng).eval("age = age + 2"), **GROUPS)
    assert (found.verdict, found.worst_group) == ("equally poor", None)
    assert set(found.columns["column"]) == {"age"}


def test_the_group_whose_labels_are_wrong_pays_for_it(rng):
    real, made = table(rng), table(rng)
    real.loc[200:, "age"] += 6
    made.loc[200:, "age"] += 6
    made.loc[200:, "paid"] = 1 - made["paid"][200:]
    labels = {"real_labels": real["paid"], "generated_labels": made["paid"]}
    errors = audit_samples(real, made, **GROUPS, **labels).by_group
    assert errors["error"]["a"] < 0.1 < 0.8 < errors["error"]["b"]
    assert (errors["real_error"] < 0.1).all()
