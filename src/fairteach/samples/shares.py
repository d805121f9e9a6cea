"""Criteria on the groups' shares among real samples, `p`, and among generated ones, `q`."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import ndtri, rel_entr

from fairteach.metrics.intervals import ALPHA
from fairteach.samples.oracle import OracleCounts, as_shares

DRAWS = 2000


def _zameshina(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """The lecture prints this ratio upside down. Only so is it 1 when a group is missing."""
    return 1 - np.where(p > 0, q / np.where(p > 0, p, 1), np.inf).min(-1)


CRITERIA: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "ego": lambda p, q: np.ptp(q, axis=-1),
    "mgo": lambda p, q: np.abs(p - q).max(-1),
    "choi_teo": lambda p, q: np.linalg.norm(p - q, axis=-1),
    "tan": lambda p, q: rel_entr(q, 1 / q.shape[-1]).sum(-1).clip(0),
    "zameshina": _zameshina,
}
AGAINST_UNIFORM = ("ego", "tan")


def measure_shares(
    real: np.ndarray,
    generated: np.ndarray,
    rng: np.random.Generator,
    oracle: OracleCounts | None = None,
) -> pd.DataFrame:
    """From each group's counts. The floor is what a generator that meets the criterion shows.

    If the generated counts are an `oracle`'s estimates, all allows for its noise too.
    """
    p, q, pooled, uniform = map(_shares, (real, generated, real + generated, np.ones(len(real))))
    bounds, lines = _bounds(real, generated, rng, oracle), {}
    for name, criterion in CRITERIA.items():
        value, fair = criterion(p, q), uniform if name in AGAINST_UNIFORM else pooled
        chance = criterion(_drawn(real, pooled, rng), _drawn(generated, fair, rng, oracle))
        p_value = (1 + (chance >= value - 1e-12).sum()) / (1 + DRAWS)
        low, high = bounds[name]
        lines[name] = {
            "value": value,
            "low": np.clip(low, 0, value) if p_value <= ALPHA else 0,
            "high": max(high, value),
            "floor": chance.mean(),
            "p_value": p_value,
        }
    return pd.DataFrame.from_dict(lines, orient="index", dtype=float).rename_axis("criterion")


def _shares(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum()


def _drawn(
    counts: np.ndarray,
    shares: np.ndarray,
    rng: np.random.Generator,
    oracle: OracleCounts | None = None,
) -> np.ndarray:
    if oracle:
        return as_shares(oracle.draw(shares, rng, DRAWS))
    return rng.multinomial(counts.sum(), shares, DRAWS) / counts.sum()


def _bounds(
    real: np.ndarray, generated: np.ndarray, rng: np.random.Generator, oracle: OracleCounts | None
) -> dict[str, tuple[float, float]]:
    """95 % intervals. Resampled values would not do: noise only ever adds to a distance.

    A distance is wrong by no more than the same distance of the shares' errors. The root of a KL
    divergence is nearly a distance. Errors are drawn with four more samples spread over the groups,
    so that a share of 0 is uncertain too.
    """
    p, q, n_groups = _shares(real), _shares(generated), len(real)
    near_p, near_q = _shares(real + 4 / n_groups), _shares(generated + 4 / n_groups)
    drawn_p, drawn_q = _drawn(real, near_p, rng), _drawn(generated, near_q, rng, oracle)
    bounds = {}
    for name, largest in {"ego": 1, "mgo": 1, "choi_teo": np.sqrt(2)}.items():
        value = CRITERIA[name](p, q)
        reach = np.quantile(CRITERIA[name](drawn_p - p, drawn_q - q), 1 - ALPHA)
        bounds[name] = value - reach, min(value + reach, largest)
    root = np.sqrt(CRITERIA["tan"](p, q))
    reach = np.sqrt(np.quantile(rel_entr(drawn_q, near_q).sum(-1), 1 - ALPHA))
    bounds["tan"] = max(root - reach, 0) ** 2, min((root + reach) ** 2, np.log(n_groups))
    if oracle:
        least, most = oracle.intervals(rng, DRAWS, ALPHA / n_groups)
        error = -ndtri(ALPHA / 2 / n_groups) * np.sqrt((1 - p) / real)
        lost = 1 - (most * np.exp(error) / p).min(), 1 - (least / np.exp(error) / p).min()
        return bounds | {"zameshina": lost}

    # Katz's interval for each group's ratio of shares. Any group could raise the lower bound.
    counts, totals = np.array([real, generated]) + 0.5, np.array([[real.sum()], [generated.sum()]])
    ratio = (counts[1] / (totals[1] + 0.5)) / (counts[0] / (totals[0] + 0.5))
    error = np.sqrt((1 / counts - 1 / (totals + 0.5)).sum(0))
    most = ratio * np.exp(-ndtri(ALPHA / 2 / n_groups) * error)
    least = ratio * np.exp(ndtri(ALPHA / 2) * error)
    return bounds | {"zameshina": (1 - most.min(), 1 - least.min())}
