"""The generator audit."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from fairteach.data.tabular.frames import as_frame
from fairteach.data.tabular.groups import name_of
from fairteach.errors import InputError
from fairteach.metrics import inputs
from fairteach.metrics.divergences import Measured, compare
from fairteach.metrics.rates import ALPHA
from fairteach.metrics.samples import Samples, joint_groups
from fairteach.metrics.shares import measure_shares

MIN_SAMPLES = 30
DIVERGENCES = ["js", "tv", "kl", "reverse_kl"]
LARGEST = {
    "js": np.log(2),
    "tv": 1,
    "kl": np.inf,
    "reverse_kl": np.inf,
    "precision": 1,
    "recall": 1,
}
UNDEFINED: Measured = dict.fromkeys(LARGEST, (np.nan, np.nan))
SHARES_LEVEL, HEADLINE_LEVEL = ALPHA / 2, ALPHA / 2 / len(LARGEST)
"""A summary's 5 % of false alarms: half for the shares, and half for all the measures."""


@dataclass(frozen=True)
class SampleAudit:
    by_group: pd.DataFrame
    """Each group's counts, shares and measures, each measure with `_low`, `_high` and `_floor`."""
    gaps: pd.DataFrame
    """Each measure's `delta` of EGT, with its interval, floor and `p_value`."""
    shares: pd.DataFrame
    """EGO, MGO and the three published criteria on shares."""
    notes: list[str]

    @property
    def unequal(self) -> list[str]:
        """The measures whose delta is beyond chance, after allowing for all that is tested."""
        sure = (self.gaps["p_value"] < HEADLINE_LEVEL) & (self.gaps["low"] > 0)
        return [name for name in LARGEST if sure[name]]

    @property
    def shares_differ(self) -> bool:
        """Whether the generated shares miss the real ones, with the same allowance."""
        return bool(self.shares["p_value"]["mgo"] < SHARES_LEVEL and self.shares["low"]["mgo"] > 0)


def audit_samples(
    real: Any,
    generated: Any,
    *,
    real_groups: Any,
    generated_groups: Any,
    max_samples: int = 5000,
    random_state: int | None = 0,
) -> SampleAudit:
    """Measure whether a generator serves every group equally well.

    Inputs may be lists, arrays, tensors, dicts, or pandas, polars or Arrow objects.

    Parameters
    ----------
    real, generated : table, or array-like of shape (n_samples, ...)
        Tables with the same columns, or one embedding a row. Columns may hold numbers, categories,
        dates, durations, vectors and missing values. The order of columns, letter case and the
        type in which a value is stored do not matter. Identifiers are left out, with a note.
    real_groups, generated_groups : array-like or table
        Each sample's group. With several columns, the groups are their combinations.
    max_samples : int, default 5000
        An estimate's bias depends on its sample size, so all groups are compared at the size of
        the smallest, and at most this. A group needs 30 samples a side.
    random_state : int or None, default 0
        The seed of the subsamples, the classifiers and the floors.

    Returns
    -------
    SampleAudit
        `shares` says whether each group is generated often enough, `by_group` how well, and `gaps`
        whether equally well. `notes` says what was left out, and why any value is NaN.

    Raises
    ------
    ValueError
        If the two sides do not match, a group is missing, or there is only one group.

    Notes
    -----
    With P_a and Q_a the real and generated distributions of group a, equalized generative
    treatment (EGT) asks of a divergence D for a small::

        delta = max_{a, b} |D(P_a ‖ Q_a) - D(P_b ‖ Q_b)|

    D is Jensen-Shannon, total variation, KL or reverse KL, in nats, estimated by a cross-fitted
    classifier of real against generated. Precision and recall get a delta too. Floors compare two
    halves of the real samples. A generator that copies them scores perfectly, so hold them out.

    Examples
    --------
    >>> import numpy as np
    >>> from fairteach import audit_samples
    >>> real, generated = np.random.default_rng(0).normal(size=(2, 400, 2))
    >>> groups = np.repeat(["a", "b"], 200)
    >>> generated[groups == "b"] += 2
    >>> found = audit_samples(real, generated, real_groups=groups, generated_groups=groups)
    >>> found.by_group["js"].idxmax(), bool(found.gaps.loc["js", "p_value"] < 0.001)
    ('b', True)
    """
    if max_samples < MIN_SAMPLES:
        raise InputError(f"max_samples must be at least {MIN_SAMPLES}.")
    given = inputs.aligned(real=(real, as_frame), real_groups=(real_groups, as_frame))
    given |= inputs.aligned(
        generated=(generated, as_frame), generated_groups=(generated_groups, as_frame)
    )
    if len(given) < 4:
        raise InputError("Both sides need samples and groups, and one of the four is None.")
    group, groups = joint_groups(given["real_groups"], given["generated_groups"])
    inputs.require_several(groups)
    samples = Samples.of(given["real"], given["generated"])
    x, is_real, rng = samples.matrix(), samples.is_real, np.random.default_rng(random_state)
    seed = int(rng.integers(2**31))
    sides = [
        [rng.permutation(np.flatnonzero(side & (group == code))) for side in (is_real, ~is_real)]
        for code in range(len(groups))
    ]
    counts = np.array([[len(rows) for rows in pair] for pair in sides])
    enough = counts.min(1) >= MIN_SAMPLES
    size = counts[enough].min(initial=max_samples)
    half = (counts[enough, 0] // 2).min(initial=size)

    found, floors, notes = [], [], []
    for name, (ours, theirs), usable in zip(map(name_of, groups), sides, enough, strict=True):
        floors.append(compare(x[ours[:half]], x[ours[-half:]], seed) if usable else UNDEFINED)
        if usable:
            found.append(compare(x[ours[:size]], x[theirs[:size]], seed))
        elif len(ours) and len(theirs):
            found.append(UNDEFINED)
            notes.append(
                f"Group `{name}` has {len(ours)} real and {len(theirs)} generated samples. With "
                f"fewer than {MIN_SAMPLES} a side, its measures and every delta are undefined."
            )
        else:
            side, share = (
                ("generated", is_real.mean()) if len(ours) else ("real", (~is_real).mean())
            )
            by_chance = share ** (len(ours) + len(theirs)) > HEADLINE_LEVEL / len(groups)
            values = {name: LARGEST[name] for name in DIVERGENCES}
            values["recall" if len(ours) else "precision"] = 0.0
            error = np.inf if by_chance else 0.0
            found.append(UNDEFINED | {name: (value, error) for name, value in values.items()})
            doubt = " It is so rare that this may be chance." if by_chance else ""
            notes.append(
                f"No {side} sample is in group `{name}`: its divergences are the largest.{doubt}"
            )
    notes += samples.notes
    if enough.any():
        notes.append(f"Groups are compared at {size:,} samples a side, and floors at {half:,}.")
        js = np.array([measured["js"][0] for measured in found])
        if js[enough].min() > LARGEST["js"] / 2:
            notes.append(samples.why_told_apart())
    by_group, gaps = _summarise(found, floors)
    sizes = np.hstack([counts, counts / counts.sum(0)])
    columns = [f"{side}_{kind}" for kind in ("count", "share") for side in ("real", "generated")]
    head = pd.DataFrame(sizes, columns=columns).astype(dict.fromkeys(columns[:2], int))
    return SampleAudit(
        head.join(by_group).set_axis(groups),
        gaps,
        measure_shares(counts[:, 0], counts[:, 1], rng),
        notes,
    )


def _summarise(found: list[Measured], floors: list[Measured]) -> tuple[pd.DataFrame, pd.DataFrame]:
    columns, lines = {}, {}
    for name, largest in LARGEST.items():
        value, error = np.transpose([measured[name] for measured in found])
        floor, floor_error = np.transpose([measured[name] for measured in floors])
        columns[name] = value
        columns[f"{name}_low"] = (np.where(np.isinf(error), 0, value) - 1.96 * error).clip(0)
        columns[f"{name}_high"] = (value + 1.96 * error).clip(max=largest)
        columns[f"{name}_floor"] = floor
        known = floor[~np.isnan(floor)]
        line = lines[name] = _delta(value, error, largest)
        line["floor"] = np.ptp(known) if len(known) > 1 else np.nan
        if name not in DIVERGENCES and len(known) == len(floor):
            # What a perfect generator scores depends on the shape of the group.
            line["p_value"] = _delta(value - floor, np.hypot(error, floor_error), 1)["p_value"]
        if line["delta"] <= line["floor"]:  # real samples did as much, whatever the errors say
            line.update(low=0.0, p_value=1.0)
    gaps = pd.DataFrame.from_dict(lines, orient="index").rename_axis("measure")
    family = gaps.loc[DIVERGENCES]  # extended EGT asks for a small delta in all of them
    gaps.loc["extended"] = family.max(skipna=False)
    gaps.loc["extended", "p_value"] = np.minimum(
        len(family) * family["p_value"].min(skipna=False), 1
    )
    first = [*LARGEST, *(name for name in columns if name not in LARGEST)]
    return pd.DataFrame(columns)[first], gaps


def _delta(value: np.ndarray, error: np.ndarray, largest: float) -> dict[str, float]:
    """The largest difference of two groups. Its interval and test are corrected for the pairs."""
    a, b = np.transpose(list(combinations(range(len(value)), 2)))
    noise = np.hypot(error[a], error[b])
    reach = -ndtri(ALPHA / 2 / len(a)) * noise
    with np.errstate(invalid="ignore"):
        difference = np.where(value[a] == value[b], 0, np.abs(value[a] - value[b]))
    known = np.where(np.isinf(noise), 0, difference)
    return {
        "delta": difference.max(),
        "low": (known - reach).max().clip(0),
        "high": (difference + reach).max().clip(max=largest),
        "p_value": np.minimum(2 * len(a) * ndtr(-(known / (noise + 1e-12)).max()), 1),
    }
