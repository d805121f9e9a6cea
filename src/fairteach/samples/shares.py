"""Whether each group is generated often enough.

Throughout, `p` has the groups' shares among the real samples, and `q` among the generated ones.
The groups lie along the last axis, so a criterion also takes many draws of them at once.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import ndtri, rel_entr
from scipy.stats import beta

from fairteach.metrics.intervals import ALPHA, Interval, bootstrap
from fairteach.samples.oracle import Grouping, OracleCounts

DRAWS = 2000


def _ego(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Return the largest generated share minus the smallest."""
    return np.ptp(q, axis=-1)


def _mgo(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Return the largest miss of a real share."""
    return np.abs(p - q).max(axis=-1)


def _choi_teo(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Return the Euclidean distance from the real shares."""
    return np.linalg.norm(p - q, axis=-1)


def _tan(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Return the KL divergence from equal shares."""
    return rel_entr(q, 1 / q.shape[-1]).sum(axis=-1).clip(min=0)


def _zameshina(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Return the largest part of its real share that a group loses.

    The lecture prints this ratio upside down. Only so is it 1 when a group is missing.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        kept = np.where(p > 0, q / p, np.inf)
    return 1 - kept.min(axis=-1)


CRITERIA: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "ego": _ego,
    "mgo": _mgo,
    "choi_teo": _choi_teo,
    "tan": _tan,
    "zameshina": _zameshina,
}
AGAINST_UNIFORM = ("ego", "tan")
"""The criteria that ask for equal shares. The others ask for the real ones."""


def group_shares(grouping: Grouping, rng: np.random.Generator) -> pd.DataFrame:
    """Tabulate each group's counts and shares. With an oracle, the generated ones are estimates."""
    n_generated = len(grouping.generated)
    if grouping.oracle_counts is None:
        counts = np.bincount(grouping.generated, minlength=len(grouping.names))
        share = counts / n_generated
        jeffreys = beta(counts + 0.5, n_generated - counts + 0.5)
        low = jeffreys.ppf(ALPHA / 2)
        high = jeffreys.ppf(1 - ALPHA / 2)
    else:
        share = grouping.oracle_counts.shares
        low, high = grouping.oracle_counts.intervals(rng, DRAWS, ALPHA)
    return pd.DataFrame(
        {
            "real_count": grouping.real_counts,
            "generated_count": np.rint(n_generated * share).astype(int),
            "real_share": _shares(grouping.real_counts),
            "generated_share": share,
            "generated_share_low": np.minimum(low, share),
            "generated_share_high": np.maximum(high, share),
        }
    )


def measure_shares(
    real: np.ndarray,
    generated: np.ndarray,
    rng: np.random.Generator,
    oracle: OracleCounts | None = None,
) -> pd.DataFrame:
    """Measure every criterion on the groups' shares.

    Parameters
    ----------
    real, generated : ndarray of shape (n_groups,)
        The number of samples in each group.
    rng : Generator
        The source of the simulated counts.
    oracle : OracleCounts, optional
        The oracle that estimated the generated counts. Every result then allows for its noise.

    Returns
    -------
    DataFrame
        For each criterion: its `value`, a 95 % interval from `low` to `high`, the `floor` that a
        generator which meets the criterion shows by chance, and the `p_value` against such a one.
    """
    pooled = _shares(real + generated)
    uniform = _shares(np.ones(len(real)))
    intervals = _intervals(real, generated, rng, oracle)
    lines = {}
    for name, criterion in CRITERIA.items():
        value, low, high = intervals[name]
        ideal = uniform if name in AGAINST_UNIFORM else pooled
        drawn_p = _draw_shares(real, pooled, rng)
        drawn_q = _draw_shares(generated, ideal, rng, oracle)
        by_chance = criterion(drawn_p, drawn_q)
        n_as_large = np.count_nonzero(by_chance >= value - 1e-12)
        p_value = (1 + n_as_large) / (1 + DRAWS)
        lines[name] = {
            "value": value,
            "low": np.clip(low, 0, value) if p_value <= ALPHA else 0,
            "high": max(high, value),
            "floor": by_chance.mean(),
            "p_value": p_value,
        }
    return pd.DataFrame.from_dict(lines, orient="index", dtype=float).rename_axis("criterion")


def _shares(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum()


def _draw_shares(
    counts: np.ndarray,
    shares: np.ndarray,
    rng: np.random.Generator,
    oracle: OracleCounts | None = None,
) -> np.ndarray:
    """Simulate the shares that would be measured on as many samples, if `shares` were true."""
    if oracle is not None:
        return oracle.draw(shares, rng, DRAWS)
    return bootstrap(counts, DRAWS, rng, shares) / counts.sum()


def _intervals(
    real: np.ndarray, generated: np.ndarray, rng: np.random.Generator, oracle: OracleCounts | None
) -> dict[str, Interval]:
    """Return each criterion's value with its 95 % interval.

    Resampled values would not do: noise only ever adds to a distance. But a distance is wrong by no
    more than the same distance of the shares' errors, and the root of a KL divergence is nearly a
    distance. Errors are drawn with four more samples spread over the groups, so that a share of 0
    is uncertain too.
    """
    n_groups = len(real)
    p = _shares(real)
    q = _shares(generated)
    smoothed_p = _shares(real + 4 / n_groups)
    smoothed_q = _shares(generated + 4 / n_groups)
    drawn_p = _draw_shares(real, smoothed_p, rng)
    drawn_q = _draw_shares(generated, smoothed_q, rng, oracle)

    intervals = {}
    for name, largest in {"ego": 1, "mgo": 1, "choi_teo": np.sqrt(2)}.items():
        distance = CRITERIA[name]
        value = distance(p, q)
        half_width = np.quantile(distance(drawn_p - p, drawn_q - q), 1 - ALPHA)
        intervals[name] = Interval(value, value - half_width, min(value + half_width, largest))

    root = np.sqrt(_tan(p, q))
    half_width = np.sqrt(np.quantile(rel_entr(drawn_q, smoothed_q).sum(axis=-1), 1 - ALPHA))
    low = max(root - half_width, 0) ** 2
    high = min((root + half_width) ** 2, np.log(n_groups))
    intervals["tan"] = Interval(_tan(p, q), low, high)

    if oracle is None:
        kept = _katz_intervals(real, generated)
    else:
        kept = _oracle_ratio_intervals(real, oracle, rng)
    intervals["zameshina"] = Interval(_zameshina(p, q), 1 - kept.high.min(), 1 - kept.low.min())
    return intervals


def _katz_intervals(real: np.ndarray, generated: np.ndarray) -> Interval:
    """Return each group's q / p, with Katz's interval.

    Any group could raise the criterion's lower bound, so the upper ends hold for all at once.
    """
    real_total = real.sum() + 0.5
    generated_total = generated.sum() + 0.5
    ratio = ((generated + 0.5) / generated_total) / ((real + 0.5) / real_total)
    real_variance = 1 / (real + 0.5) - 1 / real_total
    generated_variance = 1 / (generated + 0.5) - 1 / generated_total
    log_error = np.sqrt(real_variance + generated_variance)
    low = ratio * np.exp(ndtri(ALPHA / 2) * log_error)
    high = ratio * np.exp(-ndtri(ALPHA / 2 / len(real)) * log_error)
    return Interval(ratio, low, high)


def _oracle_ratio_intervals(
    real: np.ndarray, oracle: OracleCounts, rng: np.random.Generator
) -> Interval:
    """Return each group's q / p with an interval, where an oracle estimated q."""
    n_groups = len(real)
    p = _shares(real)
    low_q, high_q = oracle.intervals(rng, DRAWS, ALPHA / n_groups)
    noise_of_p = np.exp(-ndtri(ALPHA / 2 / n_groups) * np.sqrt((1 - p) / real))
    return Interval(oracle.shares / p, low_q / noise_of_p / p, high_q * noise_of_p / p)
