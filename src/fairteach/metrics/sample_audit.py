"""The generator audit."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from fairteach.errors import InputError
from fairteach.metrics import inputs
from fairteach.metrics.divergences import Measured, compare
from fairteach.metrics.shares import measure_shares

MIN_SAMPLES = 30
MAX_CATEGORIES = 200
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
DISJOINT = UNDEFINED | {name: (LARGEST[name], 0.0) for name in DIVERGENCES}


@dataclass(frozen=True)
class SampleAudit:
    by_group: pd.DataFrame
    """Each group's counts, shares and measures, each measure with `_low`, `_high` and `_floor`."""
    gaps: pd.DataFrame
    """Each measure's `delta` of EGT, with its interval, floor and `p_value`."""
    shares: pd.DataFrame
    """EGO, MGO and the three published criteria on shares."""
    notes: list[str]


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

    `real` and `generated` are tables with the same columns, or arrays with one embedding a row.
    An estimate's bias depends on its sample size, so all groups are compared at the size of the
    smallest, and at most `max_samples`. Floors compare two halves of the real samples.
    """
    inputs.require_aligned(real=real, real_groups=real_groups)
    inputs.require_aligned(generated=generated, generated_groups=generated_groups)
    if max_samples < MIN_SAMPLES:
        raise InputError(f"max_samples must be at least {MIN_SAMPLES}.")
    attributes = [inputs.as_frame(real_groups), inputs.as_frame(generated_groups)]
    for side in attributes:
        inputs.factorise(side)  # so that a message counts rows within one side
    group, groups = inputs.factorise(_stack(attributes[0], attributes[1], "groups"))
    inputs.require_several(groups)
    x = _matrix(_stack(_table(real, "real"), _table(generated, "generated"), "samples"))

    rng, is_real = np.random.default_rng(random_state), np.arange(len(x)) < len(real)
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
    for name, (ours, theirs), usable in zip(
        map(inputs.name_of, groups), sides, enough, strict=True
    ):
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
            found.append(DISJOINT | {"recall" if len(ours) else "precision": (0.0, 0.0)})
            absent = "generated" if len(ours) else "real"
            notes.append(
                f"No {absent} sample is in group `{name}`: its divergences are the largest."
            )
    if enough.any():
        notes.append(f"Groups are compared at {size:,} samples a side, and floors at {half:,}.")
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
        columns[f"{name}_low"] = (value - 1.96 * error).clip(0)
        columns[f"{name}_high"] = (value + 1.96 * error).clip(max=largest)
        columns[f"{name}_floor"] = floor
        known = floor[~np.isnan(floor)]
        lines[name] = _delta(value, error) | {"floor": np.ptp(known) if len(known) > 1 else np.nan}
        if name not in DIVERGENCES and len(known) == len(floor):
            # What a perfect generator scores depends on the shape of the group.
            lines[name]["p_value"] = _delta(value - floor, np.hypot(error, floor_error))["p_value"]
    gaps = pd.DataFrame.from_dict(lines, orient="index").rename_axis("measure")
    family = gaps.loc[DIVERGENCES]  # extended EGT asks for a small delta in all of them
    gaps.loc["extended"] = family.max(skipna=False)
    gaps.loc["extended", "p_value"] = np.minimum(
        len(family) * family["p_value"].min(skipna=False), 1
    )
    first = [*LARGEST, *(name for name in columns if name not in LARGEST)]
    return pd.DataFrame(columns)[first], gaps


def _delta(value: np.ndarray, error: np.ndarray) -> dict[str, float]:
    """The largest difference of two groups. Its interval and test are corrected for the pairs."""
    a, b = np.transpose(list(combinations(range(len(value)), 2)))
    with np.errstate(invalid="ignore"):
        difference = np.where(value[a] == value[b], 0, np.abs(value[a] - value[b]))
    noise = np.hypot(error[a], error[b])
    reach = -ndtri(0.025 / len(a)) * noise
    return {
        "delta": difference.max(),
        "low": (difference - reach).max().clip(0),
        "high": (difference + reach).max(),
        "p_value": np.minimum(2 * len(a) * ndtr(-(difference / (noise + 1e-12)).max()), 1),
    }


def _table(samples: Any, name: str) -> pd.DataFrame:
    if not isinstance(samples, pd.Series | pd.DataFrame):
        samples = np.asarray(samples).reshape(len(samples), -1)
    table = inputs.as_frame(samples).infer_objects()
    missing = table.isna() | table.isin([np.inf, -np.inf])
    for row, column in np.argwhere(missing.to_numpy())[:1]:
        raise InputError(
            f"Column `{table.columns[column]}` of the {name} samples is missing or infinite in "
            f"row {row + 1}. Fill or remove such rows."
        )
    return table


def _stack(real: pd.DataFrame, generated: pd.DataFrame, what: str) -> pd.DataFrame:
    """Columns are matched by name, or by position if there is only one."""
    if real.shape[1] == generated.shape[1] == 1:
        generated = generated.set_axis(real.columns, axis=1)
    if odd := set(real.columns) ^ set(generated.columns):
        raise InputError(
            f"The real and generated {what} must have the same columns. Only one side has: "
            f"{', '.join(sorted(map(str, odd))[:8])}."
        )
    numeric = [set(side.select_dtypes(["number", "bool"])) for side in (real, generated)]
    for name in numeric[0] ^ numeric[1]:
        raise InputError(
            f"In the {what}, column `{name}` has numbers on one side and text on the other."
        )
    return pd.concat([real, generated], ignore_index=True)


def _matrix(table: pd.DataFrame) -> np.ndarray:
    if table.columns.empty:
        raise InputError("The samples have no column besides the group.")
    text = table.select_dtypes(exclude=["number", "bool"])
    for name, count in text.nunique().items():
        if count > MAX_CATEGORIES:
            raise InputError(
                f"Column `{name}` has {count:,} different values that are not numbers, and the "
                f"limit is {MAX_CATEGORIES}. Drop it, or turn it into an embedding."
            )
    return pd.get_dummies(table, columns=list(text)).to_numpy(float)
