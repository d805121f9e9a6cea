"""Criteria on the groups' shares among real samples, `p`, and among generated ones, `q`."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import rel_entr

DRAWS = 1000


def _zameshina(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """The lecture prints this ratio upside down. Only so is it 1 when a group is missing."""
    return 1 - np.where(p > 0, q / np.where(p > 0, p, 1), np.inf).min(-1)


CRITERIA: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "ego": lambda p, q: np.ptp(q, axis=-1),
    "mgo": lambda p, q: np.abs(p - q).max(-1),
    "choi_teo": lambda p, q: np.linalg.norm(p - q, axis=-1),
    "tan": lambda p, q: rel_entr(q, 1 / q.shape[-1]).sum(-1),
    "zameshina": _zameshina,
}
AGAINST_UNIFORM = ("ego", "tan")


def measure_shares(
    real: np.ndarray, generated: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    """From each group's counts. The floor is what a generator that meets the criterion shows."""

    def drawn(counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return rng.multinomial(counts.sum(), shares, DRAWS) / counts.sum()

    p, q, uniform = (
        real / real.sum(),
        generated / generated.sum(),
        np.full(len(real), 1 / len(real)),
    )
    lines = {}
    for name, criterion in CRITERIA.items():
        value, resampled = criterion(p, q), criterion(drawn(real, p), drawn(generated, q))
        chance = criterion(
            drawn(real, p), drawn(generated, uniform if name in AGAINST_UNIFORM else p)
        )
        low, high = np.quantile(resampled, [0.025, 0.975])
        low = (
            0 if value <= np.quantile(chance, 0.95) else min(low, value)
        )  # resamples never reach 0
        lines[name] = {"value": value, "low": low, "high": high, "floor": chance.mean()}
    return pd.DataFrame.from_dict(lines, orient="index", dtype=float).rename_axis("criterion")
