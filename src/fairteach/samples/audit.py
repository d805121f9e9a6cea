"""The generator audit.

Train on generated samples, test on real ones: what each group pays for the substitute.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from sklearn.base import ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from fairteach.data.frames import as_column, as_frame
from fairteach.data.groups import name_of
from fairteach.errors import InputError
from fairteach.metrics import inputs
from fairteach.metrics.intervals import ALPHA
from fairteach.metrics.regression import logistic_regression
from fairteach.samples.columns import Samples, differing_columns, joint_labels
from fairteach.samples.divergences import (
    Copies,
    Measured,
    compare,
    frechet_distance,
    kernel_distance,
)
from fairteach.samples.groups import MIN_SAMPLES, Grouping
from fairteach.samples.shares import measure_shares
from fairteach.samples.verdict import (
    DIVERGENCES,
    HEADLINE_LEVEL,
    LARGEST,
    MEASURES,
    SampleAudit,
    summarise,
)

FOLDS = 4
MAX_TRAINING, MAX_TESTED = 20_000, 200_000
FIELDS = ["error", "real_error", "excess_error", "excess_error_low", "excess_error_high"]


def train_on_generated(
    x: np.ndarray,
    label: np.ndarray,
    n_real: int,
    real_rows: list[np.ndarray],
    wide: bool,
    seed: int,
) -> pd.DataFrame:
    """For each group's `real_rows`, the errors of models that learnt from equally many rows.

    The first `n_real` rows are real. The model of real rows is cross-fitted.
    """
    rng = np.random.default_rng(seed)
    tested = rng.permutation(n_real)[:MAX_TESTED]
    wrong = np.full((2, n_real), np.nan)
    for train, test in KFold(min(FOLDS, n_real)).split(tested):
        size, rows = min(len(train), len(x) - n_real, MAX_TRAINING), tested[test]
        generated = n_real + rng.choice(len(x) - n_real, size, replace=False)
        for side, source in enumerate([generated, rng.choice(tested[train], size, replace=False)]):
            model = _learner(label[source], wide, seed).fit(x[source], label[source])
            wrong[side, rows] = model.predict(x[rows]) != label[rows]
    lines = []
    for rows in real_rows:
        both = pd.DataFrame(wrong[:, rows].T).dropna()
        excess = both[0] - both[1]
        reach = -ndtri(ALPHA / 2) * np.maximum(excess.sem(), 1 / max(len(both), 1))
        lines.append([*both.mean(), excess.mean(), excess.mean() - reach, excess.mean() + reach])
    return pd.DataFrame(lines, columns=FIELDS)


def _learner(label: np.ndarray, wide: bool, seed: int) -> ClassifierMixin:
    if np.ptp(label) == 0:
        return DummyClassifier()
    if wide:
        return make_pipeline(StandardScaler(), logistic_regression(0.01, max_iter=500))
    return HistGradientBoostingClassifier(
        max_iter=60, max_leaf_nodes=15, max_bins=63, early_stopping=False, random_state=seed
    )


UNDEFINED: Measured = dict.fromkeys(MEASURES, (np.nan, np.nan))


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
        dates, durations, vectors and missing values. The order of columns, letter case and the
        type in which a value is stored do not matter. Identifiers are left out, with a note.
    real_groups, generated_groups : array-like or table
        Each sample's group. With several columns, the groups are their combinations. Generated
        samples need none: `generated_groups` may be None, or have missing values. A classifier
        then learns the group from the real samples, and the shares are corrected for its errors.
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
    >>> found = audit_samples(real, generated, real_groups=groups, generated_groups=groups)
    >>> found.verdict, found.worst_group
    ('unequal', 'b')
    """
    if max_samples < MIN_SAMPLES:
        raise InputError(f"max_samples must be at least {MIN_SAMPLES}.")
    given = inputs.aligned(
        real=(real, as_frame),
        real_groups=(real_groups, as_frame),
        real_labels=(real_labels, as_column),
    ) | inputs.aligned(
        generated=(generated, as_frame),
        generated_groups=(generated_groups, as_frame),
        generated_labels=(generated_labels, as_column),
    )
    if absent := [name for name in ("real", "generated", "real_groups") if name not in given]:
        raise InputError(f"{absent[0]} is None.")
    if (real_labels is None) != (generated_labels is None):
        raise InputError("Give both real_labels and generated_labels, or neither.")
    grouping = Grouping.given(
        given["real_groups"], given.get("generated_groups"), len(given["generated"])
    )
    samples = Samples.of(given["real"], given["generated"])
    x, is_real, rng = samples.matrix(), samples.is_real, np.random.default_rng(random_state)
    seed, n_real = int(rng.integers(2**31)), len(given["real"])
    with threadpool_limits(1):  # many small fits, which more threads only slow down
        grouping = grouping.completed(x, seed)
    rows = {
        name: [
            rng.permutation(np.flatnonzero(side & (grouping.compared == code)))
            for side in (is_real, ~is_real)
        ]
        for code, name in enumerate(map(name_of, grouping.names))
    }
    with threadpool_limits(1):
        by_group, gaps, notes = _measure(samples, x, rows, max_samples, seed)
    if real_labels is not None:
        label = joint_labels(given["real_labels"], given["generated_labels"])
        features = samples.matrix(without=given["real_labels"].name)
        tested = [np.flatnonzero(grouping.real == code) for code in range(len(rows))]
        errors = train_on_generated(features, label, n_real, tested, samples.wide is not None, seed)
        by_group = by_group.join(errors)
    sizes = grouping.sizes(np.random.default_rng(seed))
    counts = sizes["real_count"].to_numpy(), sizes["generated_count"].to_numpy()
    large = {name: sides for name, sides in rows.items() if min(map(len, sides)) >= MIN_SAMPLES}
    return SampleAudit(
        sizes.join(by_group).set_axis(grouping.names),
        gaps,
        measure_shares(*counts, rng, grouping.counted),
        notes + grouping.notes,
        Copies.of(x[:n_real], x[n_real:], rng),
        differing_columns(samples.columns, large) if samples.columns else None,
        grouping.oracle,
    )


def _measure(
    samples: Samples, x: np.ndarray, rows: dict[str, list[np.ndarray]], most: int, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The measures by group, their deltas, and notes. `rows` are in a random order."""
    counts = np.array([[len(side) for side in sides] for sides in rows.values()])
    enough = counts.min(1) >= MIN_SAMPLES
    size = counts[enough].min(initial=most)
    half = (counts[enough, 0] // 2).min(initial=size)
    if not samples.are_vectors:  # a table's columns have different units
        x = (x - x.mean(0)) / np.where(np.ptp(x, axis=0) > 0, x.std(0), 1)

    def measured(ours: np.ndarray, theirs: np.ndarray) -> Measured:
        return compare(x[ours], x[theirs], seed) | {"kernel": kernel_distance(x[ours], x[theirs])}

    def frechet(ours: np.ndarray, theirs: np.ndarray) -> Measured:
        return {"frechet": (frechet_distance(x[ours], x[theirs]), np.nan)}

    found, floors, notes = [], [], []
    for (name, (ours, theirs)), usable in zip(rows.items(), enough, strict=True):
        if usable:
            sides = ours[:size], theirs[:size]
            found.append(measured(*sides) | frechet(*sides))
            # Fréchet's bias depends so much on the size that its floor mixes the sides instead.
            mixed = np.concatenate(sides)
            floors.append(measured(ours[:half], ours[-half:]) | frechet(mixed[::2], mixed[1::2]))
        else:
            values, note = _too_few(name, len(ours), len(theirs), counts)
            found.append(values)
            floors.append(UNDEFINED)
            notes.append(note)
    notes += samples.notes
    if enough.any():
        notes.append(f"Groups are compared at {size:,} samples a side, and floors at {half:,}.")
        js = np.array([each["js"][0] for each in found])
        if js[enough].min() > LARGEST["js"] / 2:
            notes.append(samples.why_told_apart())
    return *summarise(found, floors), notes


def _too_few(name: str, real: int, generated: int, counts: np.ndarray) -> tuple[Measured, str]:
    """A group that one side lacks has the largest divergences. Other small groups have none."""
    if bool(real) == bool(generated):
        return UNDEFINED, (
            f"Group `{name}` has {real} real and {generated} generated samples. With fewer than "
            f"{MIN_SAMPLES} a side, its measures and every delta are undefined."
        )
    share = counts[:, 0 if real else 1].sum() / counts.sum()
    by_chance = share ** (real + generated) > HEADLINE_LEVEL / len(counts)
    values = {measure: LARGEST[measure] for measure in DIVERGENCES}
    values["recall" if real else "precision"] = 0.0
    error, doubt = (np.inf, " It is so rare that this may be chance.") if by_chance else (0.0, "")
    side = "generated" if real else "real"
    return (
        UNDEFINED | {measure: (value, error) for measure, value in values.items()},
        f"No {side} sample is in group `{name}`: its divergences are the largest.{doubt}",
    )
