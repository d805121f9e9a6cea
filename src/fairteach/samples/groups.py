"""Which samples stand for each group: by the groups that were given, or by the oracle's."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from scipy.stats import beta

from fairteach.data.groups import name_of
from fairteach.errors import InputError
from fairteach.metrics import inputs
from fairteach.metrics.intervals import ALPHA
from fairteach.samples.columns import joint_groups
from fairteach.samples.oracle import OracleCounts, assign_groups, confusion_counts
from fairteach.samples.shares import DRAWS

MIN_SAMPLES = 30
UNKNOWN = -1
WEAK = 0.7
"""An oracle below this accuracy in some group leaves the groups too mixed to be compared."""


@dataclass(frozen=True)
class Grouping:
    names: pd.Index
    real: np.ndarray
    """The true group of each real sample."""
    generated: np.ndarray
    """That of each generated one, or `UNKNOWN`."""
    compared: np.ndarray
    """For each real and then each generated sample, the group that it is compared in, if any."""
    counted: OracleCounts | None = None
    oracle: pd.DataFrame | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def given(cls, real: pd.DataFrame, generated: pd.DataFrame | None, n_generated: int) -> Self:
        known = np.zeros(n_generated, bool) if generated is None else generated.notna().all(axis=1)
        if generated is None or not known.any():
            codes, names = inputs.factorise(real)
        else:
            codes, names = joint_groups(real, generated[known])
        inputs.require_several(names)
        theirs = np.full(n_generated, UNKNOWN)
        theirs[known] = codes[len(real) :]
        return cls(names, ours := codes[: len(real)], theirs, np.r_[ours, theirs])

    def completed(self, x: np.ndarray, seed: int) -> Self:
        """With an oracle, if some generated sample has no group."""
        if (known := self.generated != UNKNOWN).all():
            return self
        self._require_enough(known)
        n_real, k = len(self.real), len(self.names)
        of_real, said = assign_groups(x[:n_real], self.real, x[n_real:], seed)
        labelled = confusion_counts(self.generated[known], said[known], k)
        own = labelled.sum(1) >= MIN_SAMPLES
        confusion = np.where(own[:, None], labelled, confusion_counts(self.real, of_real, k))
        counted = OracleCounts(np.bincount(said[~known], minlength=k), labelled.sum(1), confusion)
        columns = {
            "error": 1 - confusion.diagonal() / confusion.sum(1),
            "checked": confusion.sum(1),
            "checked_on": np.where(own, "generated", "real"),
            "uncorrected_share": np.bincount(said, minlength=k) / len(said),
        }
        oracle = pd.DataFrame(columns, self.names)
        by_oracle = known.mean() < 0.5
        compared = np.r_[of_real, said] if by_oracle else self.compared
        notes = _oracle_notes(oracle, known, by_oracle)
        return type(self)(self.names, self.real, self.generated, compared, counted, oracle, notes)

    def sizes(self, rng: np.random.Generator) -> pd.DataFrame:
        """Each group's counts and shares. With an oracle, the generated ones are estimates."""
        n, real = len(self.generated), np.bincount(self.real, minlength=len(self.names))
        if self.counted:
            share, (low, high) = self.counted.shares, self.counted.intervals(rng, DRAWS, ALPHA)
        else:
            count = np.bincount(self.generated, minlength=len(self.names))
            share = count / n
            low, high = beta.ppf([[ALPHA / 2], [1 - ALPHA / 2]], count + 0.5, n - count + 0.5)
        columns = {
            "real_count": real,
            "generated_count": np.rint(n * share).astype(int),
            "real_share": real / real.sum(),
            "generated_share": share,
            "generated_share_low": np.minimum(low, share),
            "generated_share_high": np.maximum(high, share),
        }
        return pd.DataFrame(columns)

    def _require_enough(self, known: np.ndarray) -> None:
        counts = np.bincount(self.real, minlength=len(self.names))
        if counts.min() < MIN_SAMPLES:
            raise InputError(
                f"Among the generated samples, the group is missing in {(~known).sum():,} of the "
                f"rows, first in row {known.argmin() + 1}. To learn it, each group needs "
                f"{MIN_SAMPLES} real samples, and `{name_of(self.names[counts.argmin()])}` has "
                f"{counts.min()}. Merge or remove such groups, or give every sample its group."
            )


def _oracle_notes(oracle: pd.DataFrame, known: np.ndarray, by_oracle: bool) -> list[str]:
    errors = ", ".join(f"{error:.1%} of `{name_of(g)}`" for g, error in oracle["error"].items())
    notes = [
        f"{(~known).sum():,} generated samples have no group, so a classifier learnt it from the "
        f"real ones. This oracle is wrong for {errors}, and the shares are corrected for that."
    ]
    if len(assumed := oracle.index[oracle["checked_on"] == "real"]):
        which = ", ".join(f"`{name_of(group)}`" for group in assumed)
        notes.append(
            f"The correction assumes that the oracle errs on generated samples of {which} as it "
            "does on real ones. Poor samples can break that. To measure it instead, give the "
            f"group of {MIN_SAMPLES} or more generated samples of each, picked at random."
        )
    if known.any():
        notes.append(
            f"The {known.sum():,} generated samples that have a group are taken to be typical of "
            "their groups."
        )
    if not by_oracle:
        notes.append("The groups are compared on the generated samples that have one.")
    elif oracle["error"].max() > 1 - WEAK:
        notes.append(
            "The oracle is weak. What it calls one group holds many samples of the others, so a "
            "fault may be missed, or put down to the wrong group."
        )
    return notes
