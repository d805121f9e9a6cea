"""`audit_samples`, which compares each group's generated samples with its real ones."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fairteach.data.frames import as_column, as_frame
from fairteach.data.groups import typo_notes
from fairteach.errors import InputError
from fairteach.metrics import inputs
from fairteach.samples.columns import PooledSamples, pool_labels, pool_samples
from fairteach.samples.copies import Copies, find_copies
from fairteach.samples.diagnostics import column_distance, differing_columns, train_on_generated
from fairteach.samples.divergences import (
    Measurement,
    compare,
    frechet_distance,
    kernel_distance,
    mean_recall,
)
from fairteach.samples.oracle import MIN_SAMPLES, Grouping, GroupRows
from fairteach.samples.shares import group_shares, measure_shares
from fairteach.samples.verdict import (
    DIVERGENCES,
    HEADLINE_LEVEL,
    LARGEST,
    MEASURES,
    Measurements,
    SampleAudit,
    tabulate_deltas,
    tabulate_measures,
)

UNDEFINED: Measurements = dict.fromkeys(MEASURES, Measurement(np.nan, np.nan))
TELLTALE_DISTANCE = 0.6
"""A column whose two sides are further apart tells real from generated on its own."""


def audit_samples(
    real: Any,
    generated: Any,
    *,
    real_groups: Any,
    generated_groups: Any = None,
    real_labels: Any = None,
    generated_labels: Any = None,
    max_samples: int = 5000,
    random_state: int | None = 0,
) -> SampleAudit:
    """Measure whether a generator serves every group equally well.

    Inputs may be lists, arrays, tensors, dicts, or pandas, polars or Arrow objects.

    Parameters
    ----------
    real, generated : table, or array-like of shape (n_samples, ...)
        Tables with the same columns, or one embedding a row. Columns may hold numbers, categories,
        dates, durations, vectors and missing values. Text such as `$45,000` or `31/01/2020` is read
        as it is in a file; give a column the dtype `category` to keep it as codes. The order of
        columns, letter case and the type in which a value is stored do not matter. Identifiers are
        left out, with a note.
    real_groups, generated_groups : array-like or table
        Each sample's group. With several columns, the groups are their combinations. Generated
        samples need none: `generated_groups` may be None, or have missing values. A classifier
        then learns the group from the real samples, and the shares are corrected for its errors.
        Case, spaces and full-width letters do not count. A tiny group that is a likely typo of a
        large one, such as `south.`, is named in `notes` and left out.
    real_labels, generated_labels : array-like, optional
        Each sample's class. They add each group's error when a model learns from the generated
        samples and is tested on the real ones. A column with their name is not among its features.
    max_samples : int, default 5000
        An estimate's bias depends on its sample size, so all groups are compared at the size of
        the smallest, and at most this. A group needs 30 samples a side.
    random_state : int or None, default 0
        The seed of the subsamples, the classifiers and the floors.

    Returns
    -------
    SampleAudit
        `verdict` and `worst_group` sum it up. `shares` says whether each group is generated often
        enough, `by_group` how well, and `gaps` whether equally well. `columns` has a table's
        columns that differ, `copies` the repeats of real samples, and `oracle` that classifier's
        errors. `notes` says what was assumed or left out, and why any value is NaN.

    Raises
    ------
    ValueError
        If the two sides do not match, a real sample has no group, or there is only one group.

    Notes
    -----
    With P_a and Q_a the real and generated distributions of group a, equalized generative
    treatment (EGT) asks of a divergence D for a small::

        delta = max_{a, b} |D(P_a ‖ Q_a) - D(P_b ‖ Q_b)|

    D is Jensen-Shannon, total variation, KL or reverse KL, in nats, estimated by a cross-fitted
    classifier of real against generated. Read them as lower bounds. Precision, recall, and the
    Fréchet and kernel distances get a delta too. Floors compare two halves of the real samples.
    Copies are found only of the real samples that you give.

    Examples
    --------
    >>> import numpy as np
    >>> from fairteach import audit_samples
    >>> real, generated = np.random.default_rng(0).normal(size=(2, 400, 2))
    >>> groups = np.repeat(["a", "b"], 200)
    >>> generated[groups == "b"] += 2
    >>> result = audit_samples(real, generated, real_groups=groups, generated_groups=groups)
    >>> result.verdict, result.worst_group
    ('unequal', 'b')
    """
    if max_samples < MIN_SAMPLES:
        raise InputError(f"max_samples must be at least {MIN_SAMPLES}.")
    given = inputs.aligned(
        real=(real, as_frame),
        real_groups=(real_groups, as_frame),
        real_labels=(real_labels, as_column),
    )
    given |= inputs.aligned(
        generated=(generated, as_frame),
        generated_groups=(generated_groups, as_frame),
        generated_labels=(generated_labels, as_column),
    )
    for name in ("real", "generated", "real_groups"):
        if name not in given:
            raise InputError(f"{name} is None.")
    if (real_labels is None) != (generated_labels is None):
        raise InputError("Give both real_labels and generated_labels, or neither.")

    grouping = _grouping(given)
    samples = pool_samples(given["real"], given["generated"])
    x = samples.matrix()
    all_real, all_generated = np.split(x, [samples.n_real])  # a copy counts in any group
    typos = grouping.typos()
    merge_notes = inputs.merge_notes(given["real_groups"])
    typo_warnings = typo_notes(typos.values(), "it is left out")
    if typos:
        given = _without_groups(given, grouping, list(typos))
        grouping = _grouping(given)
        samples = pool_samples(given["real"], given["generated"])
        x = samples.matrix()
    rng = np.random.default_rng(random_state)
    seed = int(rng.integers(2**31))

    with threadpool_limits(1):  # many small fits, which more threads only slow down
        if not grouping.has_group.all():
            grouping = grouping.with_oracle(x, seed)
        groups = grouping.shuffled_rows(rng)
        copies = find_copies(all_real, all_generated, rng)
        audit = audit_groups(samples, x, grouping, groups, copies, max_samples, seed)

    by_group = audit.by_group
    if real_labels is not None:
        labels = pool_labels(given["real_labels"], given["generated_labels"])
        features = samples.matrix(without=given["real_labels"].name)
        linear = samples.long_vectors is not None
        errors = train_on_generated(features, labels, grouping.real, linear=linear, seed=seed)
        by_group = by_group.reset_index(drop=True).join(errors).set_axis(grouping.names)
    return replace(
        audit,
        by_group=by_group,
        notes=merge_notes + typo_warnings + audit.notes,
        warnings=typo_warnings + audit.warnings,
    )


def audit_groups(
    samples: PooledSamples,
    x: np.ndarray,
    grouping: Grouping,
    groups: list[GroupRows],
    copies: Copies,
    max_samples: int,
    seed: int,
    *,
    steady_recall: bool = False,
) -> SampleAudit:
    """Audit samples that are pooled and grouped already.

    Parameters
    ----------
    samples : PooledSamples
        The real and the generated samples, of which some may be in no group.
    x : ndarray
        Their `matrix`.
    grouping : Grouping
        The groups of the audited samples, from which the shares follow.
    groups : list of GroupRows
        Each group's positions in `samples`, in a random order.
    copies : Copies
        Those among the audited samples.
    max_samples, seed : int
        The most samples of a group and side that are compared, and the seed.
    steady_recall : bool
        Whether recall is the mean of several subsamples, as a comparison of two audits needs.
    """
    measured, floors, size = _measure_groups(samples, x, groups, max_samples, seed)
    rng = np.random.default_rng(seed)
    by_group = group_shares(grouping, rng)
    generated_counts = by_group["generated_count"].to_numpy()
    shares = measure_shares(grouping.real_counts, generated_counts, rng, grouping.oracle_counts)

    warnings = []
    comparable = []
    least_js = np.inf
    for group, measurements in zip(groups, measured, strict=True):
        if not group.is_comparable:
            of_small_group, warning = _measure_small_group(group, groups)
            measurements.update(of_small_group)
            warnings.append(warning)
            continue
        comparable.append(group)
        least_js = min(least_js, measurements["js"].value)
        if steady_recall:
            recall = mean_recall(x, partial(group.subsample, size, rng))
            measurements["recall"] = measurements["recall"]._replace(value=recall)

    notes = warnings + samples.notes
    if comparable:
        notes.append(
            f"Groups are compared at {size:,} samples a side, and floors at "
            f"{_floor_size(comparable, size):,}."
        )
    if comparable and least_js > LARGEST["js"] / 2:
        telltales = _telltale_columns(samples)
        notes.append(_ceiling_note(telltales))
        if telltales:
            warnings.append(notes[-1])
    return SampleAudit(
        by_group=by_group.join(tabulate_measures(measured, floors)).set_axis(grouping.names),
        gaps=tabulate_deltas(measured, floors),
        shares=shares,
        size=size if comparable else 0,
        notes=notes + grouping.notes + grouping.warnings,
        warnings=warnings + grouping.warnings,
        copies=copies,
        columns=differing_columns(samples.columns, comparable) if samples.columns else None,
        oracle=grouping.oracle_errors,
    )


def _grouping(given: dict[str, Any]) -> Grouping:
    n_generated = len(given["generated"])
    return Grouping.from_columns(given["real_groups"], given.get("generated_groups"), n_generated)


def _without_groups(
    given: dict[str, Any], grouping: Grouping, left_out: list[Hashable]
) -> dict[str, pd.DataFrame | pd.Series]:
    """Take the samples of some groups out of every input."""
    codes = [code for code, name in enumerate(grouping.names) if name in left_out]
    kept = {}
    for name, values in given.items():
        group = grouping.real if name.startswith("real") else grouping.generated
        kept[name] = values[~np.isin(group, codes)].reset_index(drop=True)
    return kept


def _measure_groups(
    samples: PooledSamples, x: np.ndarray, groups: list[GroupRows], max_samples: int, seed: int
) -> tuple[list[Measurements], list[Measurements], int]:
    """Return each group's measures, each group's floors, and the number of samples behind them.

    An estimate's bias depends on that number, so it is the same for all groups.
    """
    if not samples.are_vectors:  # a table's columns have different units
        x = _standardised(x)
    raw_columns = samples.raw_columns()
    comparable = [group for group in groups if group.is_comparable]
    size = min([max_samples, *(group.size for group in comparable)])
    floor_size = _floor_size(comparable, size)

    measured = []
    floors = []
    for group in groups:
        if not group.is_comparable:
            measured.append(dict(UNDEFINED))
            floors.append(UNDEFINED)
            continue
        measured.append(_measure(x, raw_columns, group.real[:size], group.generated[:size], seed))
        floor = _measure(x, raw_columns, group.real[:floor_size], group.real[-floor_size:], seed)
        # Fréchet's bias depends so much on the size that its floor mixes the two sides instead.
        mixed = np.concatenate([group.real[:size], group.generated[:size]])
        floor["frechet"] = Measurement(frechet_distance(x[mixed[::2]], x[mixed[1::2]]), np.nan)
        floors.append(floor)
    return measured, floors, size


def _floor_size(comparable: list[GroupRows], size: int) -> int:
    return min([size, *(len(group.real) // 2 for group in comparable)])


def _standardised(x: np.ndarray) -> np.ndarray:
    varies = np.ptp(x, axis=0) > 0
    return (x - x.mean(axis=0)) / np.where(varies, x.std(axis=0), 1)


def _measure(
    x: np.ndarray,
    raw_columns: pd.DataFrame | None,
    first: np.ndarray,
    second: np.ndarray,
    seed: int,
) -> Measurements:
    """Measure the samples at the positions `second` against those at `first`."""
    if raw_columns is not None:
        raw_columns = raw_columns.iloc[np.concatenate([first, second])]
    kernel, kernel_error = kernel_distance(x[first], x[second])
    return {
        **compare(x[first], x[second], seed, raw_columns),
        "kernel": Measurement(max(kernel, 0.0), kernel_error),  # noise can take it below 0
        "frechet": Measurement(frechet_distance(x[first], x[second]), np.nan),
    }


def _measure_small_group(group: GroupRows, groups: list[GroupRows]) -> tuple[Measurements, str]:
    """Return the measures of a group that is too small to be compared, and a note on them.

    A group that one side lacks has the largest divergences. Other small groups have none.
    """
    n_real = len(group.real)
    n_generated = len(group.generated)
    if (n_real == 0) == (n_generated == 0):
        return UNDEFINED, (
            f"Group `{group.name}` has {n_real} real and {n_generated} generated samples. With "
            f"fewer than {MIN_SAMPLES} a side, its measures and every delta are undefined."
        )

    all_real = sum(len(other.real) for other in groups)
    all_generated = sum(len(other.generated) for other in groups)
    values = {measure: LARGEST[measure] for measure in DIVERGENCES}
    if n_generated == 0:
        note = f"No generated sample is in group `{group.name}`: its divergences are the largest."
        values["recall"] = 0.0
        chance = (all_real / (all_real + all_generated)) ** n_real
    else:
        note = f"No real sample is in group `{group.name}`: its divergences are the largest."
        values["precision"] = 0.0
        chance = (all_generated / (all_real + all_generated)) ** n_generated

    error = 0.0
    if chance > HEADLINE_LEVEL / len(groups):  # that all its samples fall on that one side
        error = np.inf
        note += " It is so rare that this may be chance."
    measurements = {measure: Measurement(value, error) for measure, value in values.items()}
    return UNDEFINED | measurements, note


def _telltale_columns(samples: PooledSamples) -> list[str]:
    telltales = []
    for name, values in samples.columns.items():
        distance, _ = column_distance(values.iloc[: samples.n_real], values.iloc[samples.n_real :])
        if distance > TELLTALE_DISTANCE:
            telltales.append(f"`{name}`")
    return telltales


def _ceiling_note(telltales: list[str]) -> str:
    """Say that divergences have a ceiling, so a column that gives the side away hides all else."""
    note = (
        "In every group, generated samples are easy to tell from real ones, which can hide a "
        "difference between the groups."
    )
    if telltales:
        note += (
            f" These columns do that alone: {', '.join(telltales[:8])}. Drop any that only names a "
            "row or its source."
        )
    return note
