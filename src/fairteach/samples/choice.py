"""The choice among generated samples: each group's quota, and the samples that fill it."""

import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import HashingVectorizer

from fairteach.data.frames import as_frame
from fairteach.data.selection import name_of
from fairteach.errors import InputError
from fairteach.metrics import inputs
from fairteach.samples.columns import MAX_CATEGORIES, PooledSamples, pool_samples
from fairteach.samples.copies import Copies, count_repeats, find_copies
from fairteach.samples.oracle import MIN_SAMPLES, UNKNOWN, Grouping, assign_groups
from fairteach.samples.rejection import Features, GroupPool, copy_limits, is_coarse

Shares = Literal["real", "equal"]
HASHED_WIDTH = 256


@dataclass(frozen=True)
class Pool:
    """The real and generated samples, and their groups."""

    features: Features
    grouping: Grouping
    samples: PooledSamples | None
    """What an audit compares. Texts have none until they are embedded."""

    @classmethod
    def read(cls, real: Any, generated: Any, real_groups: Any, generated_groups: Any) -> Self:
        """Pool the arguments of `select_samples`."""
        given = inputs.aligned(real=(real, as_frame), real_groups=(real_groups, as_frame))
        given |= inputs.aligned(
            generated=(generated, as_frame), generated_groups=(generated_groups, as_frame)
        )
        for name in ("real", "generated", "real_groups"):
            if name not in given:
                raise InputError(f"{name} is None.")
        real = given["real"]
        generated = given["generated"]
        grouping = Grouping.from_columns(
            given["real_groups"], given.get("generated_groups"), len(generated)
        )
        if _are_texts(real, generated):
            return cls(_features_of_texts(real.iloc[:, 0], generated.iloc[:, 0]), grouping, None)
        samples = pool_samples(real, generated)
        raw_columns = None if samples.are_vectors else samples.raw_columns()
        return cls(Features(samples.matrix(), raw_columns), grouping, samples)

    def with_texts(self, texts: list[str]) -> Self:
        """Take these samples for the embeddings of `texts`, from which the selector then learns."""
        features = replace(self.features, raw_columns=None, texts=np.array(texts, object))
        return replace(self, features=features)

    def embedded(self, vectors: np.ndarray) -> Self:
        """Give these texts their embeddings, on which they can be audited."""
        assert self.features.texts is not None
        n_real = len(self.grouping.real)
        samples = pool_samples(pd.DataFrame(vectors[:n_real]), pd.DataFrame(vectors[n_real:]))
        features = Features(samples.matrix(), texts=self.features.texts)
        return replace(self, features=features, samples=samples)


def _are_texts(real: pd.DataFrame, generated: pd.DataFrame) -> bool:
    """Say whether the samples are one column of text, with too many values to be categories."""
    if real.shape[1] != 1 or generated.shape[1] != 1:
        return False
    values = real.iloc[:, 0].dropna()
    if pd.api.types.infer_dtype(values) != "string":
        return False
    return values.nunique() > min(MAX_CATEGORIES, len(values) / 2)


def _features_of_texts(real: pd.Series, generated: pd.Series) -> Features:
    texts = np.array([*real.fillna("").astype(str), *generated.fillna("").astype(str)], object)
    letters = HashingVectorizer(
        analyzer="char", ngram_range=(3, 3), n_features=HASHED_WIDTH, dtype=np.float32
    )
    matrix = letters.transform(f" {' '.join(text.split())} " for text in texts).toarray()
    return Features(matrix, texts=texts)


@dataclass(frozen=True)
class Choice:
    """The kept samples, and what was found on the way."""

    positions: np.ndarray
    groups: np.ndarray
    """Each generated sample's group: the given one, or else the oracle's."""
    random_parts: np.ndarray
    """The part of each group's quota that was drawn at random."""
    copies: Copies
    is_copy: np.ndarray
    """Whether each generated sample was held back as a copy."""
    is_coarse: bool
    """Whether nearly every real sample is common, so that repeats of those are no copies."""


def choose(
    pool: Pool, seen: np.ndarray, n: int, shares: Shares, rng: np.random.Generator
) -> Choice:
    """Keep `n` samples, by selectors that learn from the real samples at the positions `seen`."""
    grouping = pool.grouping
    n_real = len(grouping.real)
    n_groups = len(grouping.names)
    real_x, generated_x = np.split(pool.features.matrix, [n_real])
    wanted = _wanted_shares(grouping, shares)

    # Weighted so, the real samples have the wanted shares, also where an oracle mixes the groups.
    true_groups = grouping.real[seen]
    weights = wanted[true_groups] / np.bincount(true_groups)[true_groups]
    real_groups, groups = _with_oracle(grouping, seen, real_x, generated_x, rng)
    if not grouping.has_group.all():
        wanted = np.bincount(real_groups, weights, n_groups)
    quotas = _apportioned(wanted, n)

    copies = find_copies(real_x, generated_x, rng)
    repeats = count_repeats(real_x)
    limits, is_copy = copy_limits(copies, repeats, groups, quotas)
    _require_enough(grouping.names, groups, limits, is_copy, quotas)

    kept = []
    random_parts = np.zeros(n_groups)
    for code in np.flatnonzero(quotas):
        learnt_from = (real_groups == code) & (weights > 0)
        rows = np.flatnonzero(groups == code)
        group = GroupPool(
            real=seen[learnt_from],
            real_weights=weights[learnt_from],
            generated=n_real + rows,
            limits=limits[rows],
            is_copy=is_copy[rows],
            quota=quotas[code],
        )
        positions, random_parts[code] = group.keep(pool.features, rng)
        kept.append(positions - n_real)
    positions = np.sort(np.concatenate(kept))
    return Choice(positions, groups, random_parts, copies, is_copy, is_coarse(repeats))


def check_request(n: int, shares: Shares) -> None:
    """Refuse a number of samples, or shares, that cannot be meant."""
    if isinstance(n, bool) or not isinstance(n, Integral) or n < 1:
        raise InputError(f"n must be a whole number of 1 or more, and is {n!r}.")
    if not isinstance(shares, str) or shares not in ("real", "equal"):
        raise InputError(f"shares must be 'real' or 'equal', and is {shares!r}.")


def _wanted_shares(grouping: Grouping, shares: Shares) -> np.ndarray:
    """Return each group's share of what is kept. A typo, or a group that is not real, has none."""
    typos = grouping.typos()
    counts = np.where([name in typos for name in grouping.names], 0, grouping.real_counts)
    wanted = counts if shares == "real" else counts > 0
    return wanted / wanted.sum()


def _with_oracle(
    grouping: Grouping,
    seen: np.ndarray,
    real_x: np.ndarray,
    generated_x: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the groups of the seen real samples, and those of the generated ones.

    An oracle labels the generated samples that have none, and as large a part of the real ones.
    Both sides then meet the same errors, which so cancel in the shares.
    """
    true_groups = grouping.real[seen]
    is_missing = grouping.generated == UNKNOWN
    if not is_missing.any():
        return true_groups, grouping.generated
    grouping.require_enough_to_learn(MIN_SAMPLES)
    seed = int(rng.integers(2**31))
    of_real, of_generated = assign_groups(real_x[seen], true_groups, generated_x, seed)
    by_oracle = rng.random(len(seen)) < is_missing.mean()
    return (
        np.where(by_oracle, of_real, true_groups),
        np.where(is_missing, of_generated, grouping.generated),
    )


def _apportioned(shares: np.ndarray, n: int) -> np.ndarray:
    """Split `n` into whole numbers by the largest remainders, so that each is within 1."""
    exact = (n * shares / shares.sum()).round(6)
    quotas = exact.astype(int)
    by_remainder = np.argsort(quotas - exact, kind="stable")
    quotas[by_remainder[: n - quotas.sum()]] += 1
    return quotas


def _require_enough(
    names: pd.Index, groups: np.ndarray, limits: np.ndarray, is_copy: np.ndarray, quotas: np.ndarray
) -> None:
    """Refuse a pool that cannot fill every quota, and say what is missing."""
    lacks = []
    for code, quota in enumerate(quotas):
        rows = groups == code
        shortfall = math.ceil(quota - limits[rows].sum() - 1e-6)
        if shortfall <= 0:
            continue
        has = f"has {rows.sum():,}"
        more = quota - rows.sum()
        if shortfall > more:
            n_copies = is_copy[rows].sum()
            has += f", of which {n_copies:,} copy real samples"
            more = math.ceil(shortfall * rows.sum() / max(rows.sum() - n_copies, 1))
        lacks.append(f"{more:,} more of `{name_of(names[code])}` (it needs {quota:,}, and {has})")
    if lacks:
        raise InputError(
            f"There are too few generated samples to keep {quotas.sum():,}. Draw at least "
            f"{'; '.join(lacks)}. Selection does best with about four draws for each that it keeps."
        )
