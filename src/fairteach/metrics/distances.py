"""The Fréchet and kernel distances of two samples. On Inception's features: FID and KID."""

import numpy as np
from scipy.linalg import svdvals

BLOCK = 512  # rows of a kernel matrix that are held at once


def frechet_distance(real: np.ndarray, generated: np.ndarray) -> float:
    """|μ - μ'|² + tr(Σ + Σ' - 2 √(Σ Σ')). It is too high in small samples, and never 0."""
    a, b = (_root_of_covariance(side.astype(float)) for side in (real, generated))
    means = real.mean(0, float) - generated.mean(0, float)
    return max(float(means @ means + (a**2).sum() + (b**2).sum() - 2 * svdvals(a @ b.T).sum()), 0)


def _root_of_covariance(x: np.ndarray) -> np.ndarray:
    """A matrix R with RᵀR = Σ, and with no more rows than needed."""
    centred = (x - x.mean(0)) / np.sqrt(len(x) - 1)
    return np.asarray(np.linalg.qr(centred, mode="r")) if len(x) > x.shape[1] else centred


def kernel_distance(real: np.ndarray, generated: np.ndarray) -> tuple[float, float]:
    """The unbiased squared MMD under (x·y / d + 1)³, and the jackknife's standard error."""
    real, generated = real.astype(float), generated.astype(float)
    value, variance = 0.0, 0.0
    for ours, theirs in [(real, generated), (generated, real)]:
        n = len(ours)
        within = (_kernel_sums(ours, ours) - ((ours**2).mean(1) + 1) ** 3) / (n - 1)
        across = _kernel_sums(ours, theirs) / len(theirs)
        value += (within - across).mean()
        variance += 4 * (within - across).var(ddof=1) / n
    return float(value), float(np.sqrt(variance))


def _kernel_sums(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    blocks = (x[start : start + BLOCK] @ y.T / x.shape[1] + 1 for start in range(0, len(x), BLOCK))
    return np.concatenate([np.einsum("ij,ij,ij->i", each, each, each) for each in blocks])
