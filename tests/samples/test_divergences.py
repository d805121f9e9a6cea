"""The divergences and distances against known answers: small versions of benchmarks/audits.py."""

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import sqrtm
from sklearn.metrics.pairwise import polynomial_kernel
from threadpoolctl import threadpool_limits

from fairteach.samples.divergences import compare, frechet_distance, kernel_distance


@pytest.fixture(autouse=True)
def _one_thread():
    with threadpool_limits(1):
        yield


def exact(q_density):
    x, step = np.linspace(-10, 10, 20_001, retstep=True)
    p = stats.norm.pdf(x)
    q = q_density(x) + 1e-300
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
    result = compare(real, generated, seed=0)
    assert (result["js"].value, result["tv"].value) == pytest.approx(exact(density), abs=0.03)


def test_kl_and_its_reverse_and_precision_and_recall_are_the_right_way_round(rng):
    real = rng.standard_normal((900, 2))
    narrow = rng.standard_normal((900, 2)) * [0.5, 1]
    result = {name: value for name, (value, _) in compare(real, narrow, seed=0).items()}
    assert result["reverse_kl"] == pytest.approx(0.318, abs=0.06)
    assert result["kl"] == pytest.approx(0.807, abs=0.25)
    assert result["recall"] < 0.9 < result["precision"]


@pytest.mark.parametrize("shape", [(700, 5), (40, 30)])
def test_the_distances_are_those_of_scipy_and_scikit_learn(shape, rng):
    x = rng.normal(size=shape)
    y = rng.normal(0.3, 1, shape) @ rng.normal(size=shape[1:] * 2)
    a = np.cov(x.T)
    b = np.cov(y.T)
    n = len(x)
    frechet = ((x.mean(0) - y.mean(0)) ** 2).sum() + np.trace(a + b - 2 * sqrtm(a @ b).real)
    assert frechet_distance(x, y) == pytest.approx(frechet)
    within = [polynomial_kernel(side) for side in (x, y)]
    kernel = sum(k.sum() - k.trace() for k in within) / (n * (n - 1))
    assert kernel_distance(x, y).value == pytest.approx(kernel - 2 * polynomial_kernel(x, y).mean())
