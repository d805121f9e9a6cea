"""`select_samples`, which keeps the generated samples that serve each group best, and judges that.

`select_positions` is the choice alone, and `draws_per_sample` says how large a pool to draw.
"""

from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from threadpoolctl import threadpool_limits

from fairteach.data.groups import typo_notes
from fairteach.data.image_table import list_some
from fairteach.data.selection import name_of
from fairteach.embeddings.embedder import TEXT_MODEL, Embedder
from fairteach.errors import InputError
from fairteach.samples.audit import audit_groups
from fairteach.samples.choice import Choice, Pool, Shares, check_request, choose
from fairteach.samples.oracle import MIN_SAMPLES, WEAK_ORACLE, Grouping, GroupRows
from fairteach.samples.verdict import SampleAudit

HELD_OUT = 3
"""One real sample in so many is kept from the selector, to judge it."""
MAX_JUDGED = 5000
"""The most samples of a group and side that the audits compare."""


@dataclass(frozen=True)
class Selection:
    """The samples that `select_samples` kept, and what that did for each group.

    Attributes
    ----------
    positions : ndarray of shape (n,)
        The kept samples' positions in `generated`, in rising order.
    groups : Index
        Each kept sample's group: the given one, or else the oracle's.
    by_group : DataFrame
        A row for each real group: how many samples were `drawn` and `kept`, the `random_part` of
        those that chance chose and not the selector, and `js`, `recall` and the share of `copies`,
        each with `_before` and `_after`.
    before, after : SampleAudit
        The audits of all generated samples and of the kept ones, against the same real samples,
        which the selector never saw. Their `copies` are of any real sample.
    notes : list of str
        What was assumed or left out.
    warnings : list of str
        Those of the notes that need action.
    """

    positions: np.ndarray
    groups: pd.Index = field(repr=False)
    by_group: pd.DataFrame
    before: SampleAudit = field(repr=False)
    after: SampleAudit = field(repr=False)
    notes: list[str] = field(repr=False)
    warnings: list[str]


def select_samples(
    real: Any,
    generated: Any,
    *,
    real_groups: Any,
    generated_groups: Any = None,
    n: int,
    shares: Shares = "real",
    embed: str | PathLike[str] | None = None,
    random_state: int | None = 0,
) -> Selection:
    """Keep the `n` generated samples that serve each group best, with the right shares.

    It needs only samples, so it mends a generator that cannot be trained again. Draw about four
    for each that is to be kept, and more in small groups.

    Parameters
    ----------
    real, generated : table, array-like of shape (n_samples, ...), or list of str
        Tables or embeddings, as for `audit_samples`, or texts. For images, pass their embeddings.
        Copies are held back only of the samples in `real`, so give the generator's training data.
    real_groups, generated_groups : array-like or table
        Each sample's group, as for `audit_samples`. An oracle finds that of a generated sample
        which has none, and needs 90 real samples of each group.
    n : int
        The number of samples to keep. None is kept twice.
    shares : {"real", "equal"}, default "real"
        The groups' shares of the kept samples. Each count is within one of its share.
    embed : str or path, optional
        For texts, the pretrained model on whose embeddings they are judged, in place of the
        default one. Only texts need the extra `pretrained`.
    random_state : int or None, default 0
        The seed of the choice and of the audits.

    Returns
    -------
    Selection
        `positions` has the kept samples' places in `generated`, and `groups` their groups.
        `by_group` has each group's Jensen-Shannon divergence, recall and share of copies before
        and after. `before` and `after` are whole audits, against a third of the real samples that
        the selector never saw. `notes` says what was assumed, and `warnings` what needs action.

    Raises
    ------
    ValueError
        If a group has too few generated samples for its share. It says how many more to draw.

    Notes
    -----
    This is budgeted rejection sampling (Vérine and others, 2024) within each group. A classifier
    estimates r, the ratio of the real to the generated density, and a sample is kept with the
    chance min(1, c·r), where c fills the group's quota. Copies of real samples never become
    commoner, and part of a quota is drawn at random where the choice would cost much recall.

    Examples
    --------
    >>> import numpy as np
    >>> from fairteach import select_samples
    >>> rng = np.random.default_rng(0)
    >>> real, generated = rng.normal(size=(600, 2)), rng.normal(0.7, 1, size=(1600, 2))
    >>> groups = {"real_groups": ["a", "a", "b"] * 200, "generated_groups": ["a", "b"] * 800}
    >>> selection = select_samples(real, generated, **groups, n=300)
    >>> selection.by_group["kept"].to_dict()
    {'a': 200, 'b': 100}
    >>> bool(generated[selection.positions].mean() < 0.3)
    True
    """
    check_request(n, shares)
    pool = Pool.read(real, generated, real_groups, generated_groups)
    notes: list[str] = []
    if pool.features.texts is not None:
        embedder = Embedder.open(fspath(embed or TEXT_MODEL))
        pool = pool.embedded(embedder.texts(pool.features.texts.tolist(), notes))
    elif embed is not None:
        raise InputError("`embed` is for texts, and these samples are none.")
    selection = select_and_audit(pool, n, shares, random_state)
    return replace(selection, notes=notes + selection.notes)


def select_and_audit(pool: Pool, n: int, shares: Shares, random_state: int | None) -> Selection:
    """Choose with two thirds of each group's real samples, and audit the choice on the rest."""
    rng = np.random.default_rng(random_state)
    grouping = pool.grouping
    if not grouping.has_group.all():
        grouping.require_enough_to_learn(HELD_OUT * MIN_SAMPLES)
    held_out = _held_out(grouping, rng)
    seen = np.setdiff1d(np.arange(len(grouping.real)), held_out)
    with threadpool_limits(1):
        choice = choose(pool, seen, n, shares, rng)
        before, after = _audit_choice(pool, choice, held_out, rng)

    by_group = _by_group(grouping, choice, before, after)
    warnings = typo_notes(grouping.typos().values(), "none of it is kept")
    warnings += _warnings(grouping, by_group, after)
    notes = warnings + [note for note in after.notes if note != WEAK_ORACLE]
    if choice.is_coarse:
        notes.append("Nearly every real sample is common, so only repeats of rare ones are copies.")
    groups = grouping.names[choice.groups[choice.positions]]
    return Selection(choice.positions, groups, by_group, before, after, notes, warnings)


def _held_out(grouping: Grouping, rng: np.random.Generator) -> np.ndarray:
    """Draw the real samples that judge. Every real group has at least one."""
    parts = []
    for code in np.unique(grouping.real):
        members = np.flatnonzero(grouping.real == code)
        parts.append(rng.permutation(members)[::HELD_OUT])
    return np.sort(np.concatenate(parts))


def _audit_choice(
    pool: Pool, choice: Choice, held_out: np.ndarray, rng: np.random.Generator
) -> tuple[SampleAudit, SampleAudit]:
    """Audit all generated samples, and the kept ones, at one size and on the same real samples."""
    assert pool.samples is not None
    x = pool.features.matrix
    typos = pool.grouping.typos()
    typo_codes = [code for code, name in enumerate(pool.grouping.names) if name in typos]
    held_out = rng.permutation(held_out[~np.isin(pool.grouping.real[held_out], typo_codes)])
    drawn = np.flatnonzero(~np.isin(pool.grouping.generated, typo_codes))
    seed = int(rng.integers(2**31))

    sides = []
    size = MAX_JUDGED
    for generated in (drawn, choice.positions):
        shuffled = rng.permutation(generated)
        rows = np.concatenate([held_out, pool.samples.n_real + shuffled])
        grouping = pool.grouping.among(held_out, shuffled)
        if not grouping.has_group.all():
            grouping = grouping.with_oracle(x[rows], seed)
        groups = _rows_by_group(grouping, rows)
        size = min([size, *(group.size for group in groups if group.is_comparable)])
        sides.append((grouping, groups))

    samples = pool.samples
    copies = choice.copies
    before = audit_groups(samples, x, *sides[0], copies, size, seed, steady_recall=True)
    copies = copies.among(choice.positions)
    after = audit_groups(samples, x, *sides[1], copies, size, seed, steady_recall=True)
    return before, after


def _rows_by_group(grouping: Grouping, rows: np.ndarray) -> list[GroupRows]:
    """Split `rows`, which has the position of each of the grouping's samples, in their order."""
    is_real = np.arange(len(rows)) < len(grouping.real)
    groups = []
    for code, name in enumerate(grouping.names):
        in_group = grouping.compared_in == code
        groups.append(GroupRows(name_of(name), rows[in_group & is_real], rows[in_group & ~is_real]))
    return groups


def _by_group(
    grouping: Grouping, choice: Choice, before: SampleAudit, after: SampleAudit
) -> pd.DataFrame:
    names = grouping.names
    is_copy = pd.Series(choice.is_copy)
    of_drawn = is_copy.groupby(choice.groups)
    of_kept = is_copy[choice.positions].groupby(choice.groups[choice.positions])
    codes = pd.RangeIndex(len(names))
    table = pd.DataFrame(
        {
            "drawn": of_drawn.size().reindex(codes, fill_value=0),
            "kept": of_kept.size().reindex(codes, fill_value=0),
            "random_part": choice.random_parts,
        }
    )
    for measure in ("js", "recall"):
        for when, audit in {"before": before, "after": after}.items():
            values = audit.by_group[measure].where(audit.by_group["js_floor"].notna())
            table[f"{measure}_{when}"] = values.reindex(names).to_numpy()
    table["copies_before"] = of_drawn.mean()
    table["copies_after"] = of_kept.mean()
    is_real = names.isin(after.by_group.index)
    return table.set_axis(names)[is_real]


def _warnings(grouping: Grouping, by_group: pd.DataFrame, after: SampleAudit) -> list[str]:
    """Name the groups that got no selection or no judgement, and a weak oracle."""
    real_counts = pd.Series(grouping.real_counts, grouping.names)
    is_typo = grouping.names.isin(list(grouping.typos()))
    never_real = grouping.names[(real_counts == 0).to_numpy() & ~is_typo]
    is_small = real_counts[by_group.index] < HELD_OUT * MIN_SAMPLES
    is_unjudged = by_group["js_after"].isna()
    groups_by_warning = {
        "No real sample is in {}, so none of that is kept.": never_real,
        f"{{}}: too few real samples to judge the choice, which needs {HELD_OUT * MIN_SAMPLES} a "
        "group. Give more, or merge groups.": by_group.index[is_unjudged & is_small],
        f"{{}}: too few are kept to judge the choice, which needs {MIN_SAMPLES} a group. Keep "
        "more, or equal shares.": by_group.index[is_unjudged & ~is_small],
    }
    warnings = []
    for warning, groups in groups_by_warning.items():
        if len(groups):
            warnings.append(warning.format(list_some([f"`{name_of(name)}`" for name in groups])))
    if WEAK_ORACLE in after.warnings:
        warnings.append(
            "The oracle mixes the groups, so their true shares may be far off. Give the generated "
            "samples their groups, if you can."
        )
    return warnings


def draws_per_sample(shares: Any, mean: float = 4, most: float = 12) -> np.ndarray:
    """Say how many samples to draw in each group, for each one that is to be kept.

    A group gets 1 + c·share^(-1/3), so a small one, which a generator tends to serve worse, gets
    more to choose from. Its measured divergence would mislead, since it rests on fewer samples.

    Parameters
    ----------
    shares : array-like of shape (n_groups,)
        The groups' real shares, or their counts.
    mean : float, default 4
        The draws for each kept sample, on average over the real shares. It sets c.
    most : float, default 12
        The most that any group gets.

    Returns
    -------
    ndarray of shape (n_groups,)
        Multiply each group's quota by its number, and round up.
    """
    shares = np.asarray(shares, float)
    if not (shares > 0).all() or not 1 <= mean < most:
        raise InputError("The shares must be positive, and `mean` from 1 to under `most`.")
    shares = shares / shares.sum()

    def draws(c: float) -> np.ndarray:
        return np.minimum(1 + c * shares ** (-1 / 3), most)

    return draws(brentq(lambda c: shares @ (draws(c) - mean), 0, most))


def select_positions(
    real: Any,
    generated: Any,
    *,
    real_groups: Any,
    generated_groups: Any = None,
    n: int,
    shares: Shares = "real",
    random_state: int | None = 0,
) -> np.ndarray:
    """Choose as `select_samples` does, but learn from all of `real`, and audit nothing.

    Judge the result on other real samples. Copies are held back only of those in `real`, so give
    the generator's training samples. It needs no torch, on any kind of sample.

    Parameters
    ----------
    real, generated : table, array-like of shape (n_samples, ...), or list of str
        Tables are judged by trees on their columns. Arrays are taken for embeddings, and judged by
        a linear model and on their principal components. Texts are judged by their n-grams and
        lengths, and their recall is watched on their runs of three characters.
    real_groups, generated_groups, n, shares, random_state
        As for `select_samples`. With `shares="equal"`, each group gets `n / n_groups`, however
        large its pool is.

    Returns
    -------
    ndarray of shape (n,)
        The positions in `generated`, in rising order.
    """
    check_request(n, shares)
    pool = Pool.read(real, generated, real_groups, generated_groups)
    rng = np.random.default_rng(random_state)
    everyone = np.arange(len(pool.grouping.real))
    with threadpool_limits(1):
        return choose(pool, everyone, n, shares, rng).positions
