"""Real and generated samples as one table, in which a value has one form however it was stored.

The real rows always come first, and the column typer says what each column holds. A difference that
comes only from storage, such as letter case, precision or a column of identifiers, would let a
classifier tell the sides apart whatever the generator did, so it is removed here.
"""

import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fairteach.data.column_types import ColumnType
from fairteach.data.frames import Kind, is_empty, written
from fairteach.data.groups import usual_values
from fairteach.data.spelling import TEXT, as_text, meaning, plain
from fairteach.data.typer import RawTable
from fairteach.errors import InputError
from fairteach.metrics.inputs import factorise

PLURALS = {"number": "numbers", "date": "dates", "duration": "durations", "text": "text"}
MAX_CATEGORIES = 200
MAX_CLASSES = 20
MAX_SHORT_VECTOR = 64
"""Vectors of more numbers are kept as one array, and not examined column by column."""
MIN_IDENTIFIERS = 30
"""With fewer values, a column cannot be told to be an identifier."""
IDENTIFIER_NAME = r"(?i:(^|[\W_])(id|uuid|guid|nbr|key|index))$|[a-z](Id|ID)$"
UNREAD_DATE = r"\d\d?[./-]\d\d?[./-]\d+"
"""The typer leaves such a date as text if the order of its parts is unclear."""
# The significant bits of each type of float.
BFLOAT16_BITS = 8
FLOAT16_BITS = 11
FLOAT32_BITS = 24
LAST_BITS = 4 * float(np.finfo(np.float32).eps)
"""Float32s that differ by this part of their size are one value, computed in two ways."""
SUMMING_NOISE = 1e-5
"""A sum near 0 errs by far more than its last bit, but by less than this part of the spread."""
MIN_REPEATS = 4
"""So many values within that noise of each other are repeats, and not close by chance."""


@dataclass(frozen=True)
class PooledSamples:
    """The real samples, followed by the generated ones.

    Attributes
    ----------
    columns : dict of Series
        Each column as floats or text. It is empty if there are `long_vectors`.
    n_real : int
        The number of real samples.
    notes : list of str
        What was assumed or left out.
    are_vectors : bool
        Whether they are embeddings: numbers whose columns have no names, or such as e0, e1.
    long_vectors : DataFrame or None
        Embeddings of many numbers, in float32.
    """

    columns: dict[Hashable, pd.Series]
    n_real: int
    notes: list[str]
    are_vectors: bool
    long_vectors: pd.DataFrame | None = None

    def matrix(self, without: Hashable = None) -> np.ndarray:
        """Encode the samples as numbers, leaving out the column `without`.

        Categories are one-hot. That a value is missing is a column too, for it can differ.
        """
        if self.long_vectors is not None:
            vectors = self.long_vectors
            if without:
                vectors = vectors.drop(columns=without, errors="ignore")
            return np.ascontiguousarray(vectors)
        features = []
        for name, values in self.columns.items():
            is_left_out = isinstance(without, str) and plain(str(name)) == plain(without)
            if not is_left_out:
                features += _encoded(values)
        if not features:
            raise InputError("The samples have no column with values to learn from.")
        return np.column_stack(features).astype(float)

    def raw_columns(self) -> pd.DataFrame | None:
        """Return the columns as trees take them: floats, and categories. Long vectors have none."""
        if self.long_vectors is not None:
            return None
        columns = []
        for values in self.columns.values():
            if values.dtype == float:  # a gap becomes the least value, since a fold may be all gaps
                least = values.min() if values.notna().any() else 0.0
                columns.append(values.fillna(least - abs(least) - 1))
            else:
                codes, _ = pd.factorize(values, sort=True)
                columns.append(pd.Series(codes, dtype="category"))
        return pd.concat(columns, axis=1, ignore_index=True)


def _encoded(values: pd.Series) -> list[pd.Series | pd.DataFrame]:
    features: list[pd.Series | pd.DataFrame] = []
    missing = values.isna()
    if values.dtype != float:
        features.append(pd.get_dummies(values))
    elif not missing.all():
        features.append(values.fillna(values.median()))
    if missing.any():
        features.append(missing)
    return features


def pool_samples(real: pd.DataFrame, generated: pd.DataFrame) -> PooledSamples:
    """Match the two sides' columns and stack them, in an order that depends only on their names."""
    notes = []
    if _is_unnamed(real) != _is_unnamed(generated) and real.shape[1] > 1:
        notes.append("One side's columns have no names, so they are matched by position.")
    generated = _with_real_names(real, generated, "samples")
    names = sorted(real.columns, key=_natural_order)
    n_real = len(real)

    are_vectors = _are_vectors(real, generated)
    if are_vectors and len(names) > MAX_SHORT_VECTOR:
        with np.errstate(over="ignore"):
            vectors = np.vstack([side[names].astype(np.float32) for side in (real, generated)])
        if np.isfinite(vectors).all():
            for column in vectors.T:
                column[:] = _without_noise(column.astype(float))
            long_vectors = pd.DataFrame(vectors, columns=names, copy=False)
            return PooledSamples({}, n_real, notes, are_vectors, long_vectors)

    _require_finite(real, "real")
    _require_finite(generated, "generated")
    real_table = _raw_table(real)
    generated_table = _raw_table(generated)
    columns = {}
    for name in names:
        values, kind = _pool_feature(real_table, generated_table, str(name))
        if kind in ("number", "text") and _is_identifier(name, values[:n_real], values[n_real:]):
            notes.append(f"Left out `{name}`, which looks like an identifier.")
            continue
        if kind == "text":
            _require_few_categories(name, values)
        columns[name] = values
    if not columns:
        raise InputError(" ".join(["The samples have no column besides the group.", *notes]))
    return PooledSamples(columns, n_real, notes, are_vectors)


def pool_groups(real: pd.DataFrame, generated: pd.DataFrame) -> tuple[np.ndarray, pd.Index]:
    """Return each sample's group as a code, and the groups in their usual real spelling."""
    for side in (real, generated):
        factorise(side)  # so that a message counts rows within one side
    generated = _with_real_names(real, generated, "groups")
    columns = {}
    for name in real:
        codes, _ = pd.factorize(_pool_names(real[name], generated[name]))
        _, first_rows = np.unique(codes, return_index=True)
        sides = [usual_values(real[name]), usual_values(generated[name])]
        if real[name].dtype != generated[name].dtype:
            sides = [side.astype(object) for side in sides]
        as_first_named = pd.concat(sides).iloc[first_rows[codes]]
        columns[name] = as_first_named.reset_index(drop=True).infer_objects()
    return factorise(pd.DataFrame(columns))


def pool_labels(real: pd.Series, generated: pd.Series) -> np.ndarray:
    """Return every sample's class as a code."""
    for side, labels in {"real": real, "generated": generated}.items():
        missing = labels.isna()
        if missing.any():
            raise InputError(f"The {side} label is missing in row {missing.argmax() + 1}.")
    codes, classes = pd.factorize(_pool_names(real, generated))
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"The label must have 2 to {MAX_CLASSES} values, and has {len(classes):,}. For a "
            "number, use a comparison such as `income>=50`."
        )
    return codes


def _is_unnamed(table: pd.DataFrame) -> bool:
    return list(table.columns) == list(range(table.shape[1]))


def _are_vectors(real: pd.DataFrame, generated: pd.DataFrame) -> bool:
    dtypes = {*real.dtypes, *generated.dtypes}
    if any(dtype.kind not in "fiu" for dtype in dtypes):
        return False
    stems = {re.sub(r"\d+", "", str(name)) for name in real}
    return len(stems) == 1 and (_is_unnamed(real) or real.shape[1] > 1)


def _natural_order(name: Hashable) -> str:
    """Return a key that sorts `v[2]` before `v[10]`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), plain(str(name)))


def _with_real_names(real: pd.DataFrame, generated: pd.DataFrame, what: str) -> pd.DataFrame:
    """Give `generated` the real names. One column, or unnamed ones, are matched by position."""
    real_width = real.shape[1]
    generated_width = generated.shape[1]
    one_is_unnamed = _is_unnamed(real) != _is_unnamed(generated)
    if real_width == generated_width and (real_width == 1 or one_is_unnamed):
        return generated.set_axis(real.columns, axis=1)
    if real_width != generated_width and _is_unnamed(real) and _is_unnamed(generated):
        raise InputError(
            f"The real {what} have {real_width:,} columns, and the generated ones "
            f"{generated_width:,}."
        )

    unmatched = {plain(str(name)): name for name in real if name not in generated}
    respelt = {}
    for name in generated:
        if name not in real:
            respelt[name] = unmatched.pop(plain(str(name)), name)
    generated = generated.rename(columns=respelt)
    on_one_side = sorted(map(str, set(real.columns) ^ set(generated.columns)))
    if on_one_side:
        raise InputError(
            f"The real and generated {what} must have the same columns. Only one side has: "
            f"{', '.join(on_one_side[:8])}."
        )
    return generated


def _raw_table(frame: pd.DataFrame) -> RawTable:
    return RawTable.of_frame(frame.set_axis([str(name) for name in frame], axis=1))


def _pool_feature(real: RawTable, generated: RawTable, name: str) -> tuple[pd.Series, Kind]:
    """Stack one column of each side, as floats or text, and say what the values stand for."""
    tables = [real, generated]
    if all(name in table.dialect.categorical for table in tables):  # they are typed already
        return _stack_text([table.written(name) for table in tables]), "text"

    real_kind = real.type_of(name).feature_kind
    generated_kind = generated.type_of(name).feature_kind
    column_type = _common_type(real, generated, name)
    try:
        return _stack_as(column_type, tables, name), column_type.feature_kind
    except InputError as error:
        if real_kind == generated_kind:
            raise
        text = _stack_as(ColumnType("text"), tables, name)
        n_real = len(real.cells)
        share_a_value = text[:n_real].dropna().isin(text[n_real:]).any()
        if column_type.feature_kind == "number" and share_a_value:  # codes, such as 57 and V57
            return text, "text"
        raise InputError(
            f"Column `{name}` has {PLURALS[real_kind]} in the real samples and "
            f"{PLURALS[generated_kind]} in the generated ones. {error}"
        ) from error


def _pool_names(real: pd.Series, generated: pd.Series) -> pd.Series:
    """Stack groups or labels. No word means missing here, and text on both sides stays text."""
    tables = [RawTable.of_frame(side.to_frame("name")) for side in (real, generated)]
    typed = [table for table in tables if table.cells["name"].dtype != TEXT]
    if typed:
        with suppress(InputError):  # the other side does not suit that type
            values = _stack_as(typed[0].type_of("name"), tables, "name")
            if values.notna().all():
                return values
    return _stack_text([written(real), written(generated)]).fillna("")


def _common_type(real: RawTable, generated: RawTable, name: str) -> ColumnType:
    """Choose the real column's type, unless it is empty, or is text beside a typed column."""
    is_only_text = real.type_of(name).kind == "text" and generated.cells[name].dtype != TEXT
    if is_empty(real.cells[name]).all():
        return generated.type_of(name)
    if is_only_text and not is_empty(generated.cells[name]).all():
        return generated.type_of(name)
    return real.type_of(name)


def _stack_as(column_type: ColumnType, tables: list[RawTable], name: str) -> pd.Series:
    """Read the real and the generated table's column with one type, and stack them."""
    for table in tables:
        table.types[name] = column_type
    sides = [table.column(name) for table in tables]
    if column_type.kind == "text":
        return _stack_text(sides)
    values = np.concatenate(sides)
    if column_type.feature_kind == "number":
        values = _without_noise(_in_one_precision(values, len(sides[0])))
    return pd.Series(values)


def _stack_text(sides: list[pd.Series]) -> pd.Series:
    """Stack text, with one spelling for each meaning. An empty cell is missing."""
    text = as_text(pd.concat(sides))
    codes, spellings = pd.factorize(text.mask(text == ""))
    meanings = pd.Series([meaning(spelling) for spelling in spellings], dtype=TEXT)
    return meanings.reindex(codes).reset_index(drop=True)


def _in_one_precision(values: np.ndarray, n_real: int) -> np.ndarray:
    """Make both sides as coarse as the coarser was stored, or a tree would tell 0.1 from 0.1.

    A side may have been widened since, so its values tell and not its type. Rounding that is large
    beside the column's spread is a real loss, and stays.
    """
    is_finite = np.isfinite(values)
    finite = values[is_finite]
    if len(finite) == 0 or np.abs(finite).max() > np.finfo(np.float32).max:
        return values
    has_fractions = (finite % 1).any()
    single = values.astype(np.float32).astype(float)
    sides = [side for side in np.split(single, [n_real]) if not np.isnan(side).all()]
    for bits in (BFLOAT16_BITS, FLOAT16_BITS, FLOAT32_BITS):
        if not any(np.array_equal(_rounded(side, bits), side, equal_nan=True) for side in sides):
            continue
        rounded = _rounded(single, bits)
        is_harmless = np.abs(rounded[is_finite] - finite).max() <= finite.std() / 20
        if bits == FLOAT32_BITS:
            is_one_fraction = has_fractions and np.ptp(rounded[is_finite]) == 0
            return rounded if is_harmless or is_one_fraction else values
        if is_harmless:  # small whole numbers fit a half float without having been one
            return rounded if has_fractions else values
    return values


def _without_noise(values: np.ndarray) -> np.ndarray:
    """Give one value to repeats that differ only in float32's last bits, as batch sizes cause."""
    finite = np.sort(values[np.isfinite(values)])
    if not (finite % 1).any():
        return values
    spread = finite.std()
    gaps = np.diff(finite)
    is_noise = gaps <= LAST_BITS * np.abs(finite[1:]) + SUMMING_NOISE * spread
    starts = np.flatnonzero(np.concatenate([[True], ~is_noise]))
    ends = np.append(starts[1:], len(finite)) - 1
    widths = finite[ends] - finite[starts]
    # Values that are all close, such as seconds since 1970, are still many different values.
    is_narrow = widths <= spread / 20
    if np.array_equal(_rounded(finite, FLOAT32_BITS), finite):
        is_narrow |= widths <= LAST_BITS * np.abs(finite[starts])
    is_repeat = is_narrow & (widths > 0) & (ends - starts + 1 >= MIN_REPEATS)
    if not is_repeat.any():
        return values
    lows = finite[starts[is_repeat]]
    highs = finite[ends[is_repeat]]
    run = np.searchsorted(highs, values).clip(max=len(highs) - 1)
    return np.where((lows[run] <= values) & (values <= highs[run]), lows[run], values)


def _rounded(values: np.ndarray, bits: int) -> np.ndarray:
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 2**bits), exponent - bits)


def _is_identifier(name: Hashable, real: pd.Series, generated: pd.Series) -> bool:
    """Say whether a column names the rows."""
    real = real.dropna()
    generated = generated.dropna()
    is_numeric = real.dtype == float
    if len(real) < MIN_IDENTIFIERS or (is_numeric and not _are_whole(real)):
        return False
    if re.search(IDENTIFIER_NAME, str(name)):
        return real.nunique() > len(real) / 2 or not generated.isin(real).any()
    if real.nunique() < 0.95 * len(real):
        return False
    if is_numeric:
        return _counts_rows(real) or _counts_rows(generated)
    is_content = real.str.contains(" ") | real.str.fullmatch(UNREAD_DATE)  # prose, or a date
    return not is_content.any()


def _counts_rows(values: pd.Series) -> bool:
    """Say whether the values are distinct whole numbers that are dense or evenly spaced."""
    if len(values) < MIN_IDENTIFIERS or not values.is_unique or not _are_whole(values):
        return False
    return bool(np.ptp(values) < 2 * len(values) or values.diff().nunique() == 1)


def _are_whole(values: pd.Series) -> bool:
    return bool((values % 1 == 0).all())


def _require_finite(frame: pd.DataFrame, side: str) -> None:
    for name, values in frame.select_dtypes("floating").items():
        is_infinite = np.isinf(values.to_numpy(float, na_value=np.nan))
        if is_infinite.any():
            raise InputError(
                f"Column `{name}` of the {side} samples is infinite in row "
                f"{is_infinite.argmax() + 1}. Correct or remove such rows."
            )


def _require_few_categories(name: Hashable, values: pd.Series) -> None:
    n_categories = values.nunique()
    if n_categories > MAX_CATEGORIES:
        raise InputError(
            f"Column `{name}` has {n_categories:,} different values that are not numbers, and the "
            f"limit is {MAX_CATEGORIES}. Drop it, embed it (--text), or write its dates as "
            "2024-12-31."
        )
