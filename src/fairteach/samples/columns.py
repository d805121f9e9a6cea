"""Real and generated samples as one table, in which a value has one form however it was stored.

What only tables can show: the columns in which a group's generated rows differ.
"""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency, ks_2samp

from fairteach.data.frames import TRUTHS, Kind, canonical, kind_of
from fairteach.data.spelling import plain
from fairteach.errors import InputError
from fairteach.metrics.inputs import factorise

LEVEL = 0.01  # of false alarms, for all columns and groups together
RARE = 10  # categories with fewer rows on both sides together are tested as one
FIELDS = ["group", "column", "distance", "p_value", "statistic", "real", "generated"]


def differing_columns(
    columns: dict[Hashable, pd.Series], rows: dict[str, list[np.ndarray]]
) -> pd.DataFrame:
    """Largest first. `rows` has each group's real and generated rows."""
    lines, tests = [], len(columns) * len(rows)
    for group, sides in rows.items():
        for name, values in columns.items():
            real, generated = (values.iloc[side] for side in sides)
            distance, p_value = column_distance(real, generated)
            if p_value * tests < LEVEL:
                lines.append(
                    [group, name, distance, p_value * tests, *_most_changed(real, generated)]
                )
    found = pd.DataFrame(lines, columns=FIELDS)
    return found.sort_values("distance", ascending=False, kind="stable", ignore_index=True)


def column_distance(real: pd.Series, generated: pd.Series) -> tuple[float, float]:
    """From 0 to 1, and its p: Kolmogorov and Smirnov's, or total variation for categories."""
    if real.dtype == float:
        test = ks_2samp(real.fillna(-np.inf), generated.fillna(-np.inf), method="asymp")
        return float(test.statistic), float(test.pvalue)
    counts = _counts(real, generated).to_numpy()
    distance = np.abs(np.diff(counts / counts.sum(0))).sum() / 2
    rare = counts.sum(1) < RARE
    merged = np.vstack([counts[~rare], counts[rare].sum(0)])
    return float(distance), float(chi2_contingency(merged[merged.any(1)]).pvalue)


def _counts(real: pd.Series, generated: pd.Series) -> pd.DataFrame:
    sides = [side.value_counts(dropna=False) for side in (real, generated)]
    return pd.concat(sides, axis=1, keys=["real", "generated"]).fillna(0)


def _most_changed(real: pd.Series, generated: pd.Series) -> tuple[str, float, float]:
    """A statistic that shows the difference, and its value on each side."""
    if real.dtype != float:
        shares = _counts(real, generated) / [len(real), len(generated)]
        ours, theirs = row = shares.iloc[(shares["real"] - shares["generated"]).abs().argmax()]
        return "share missing" if pd.isna(row.name) else f"share of `{row.name}`", ours, theirs
    spread = pd.concat([real, generated]).std() or 1.0
    candidates = [
        ("share missing", real.isna().mean(), generated.isna().mean(), 0.5),
        ("mean", real.mean(), generated.mean(), spread),
        ("standard deviation", real.std(), generated.std(), spread),
        ("share of whole numbers", (real % 1 == 0).mean(), (generated % 1 == 0).mean(), 2),
    ]
    return max(candidates, key=lambda each: np.nan_to_num(abs(each[1] - each[2]) / each[3]))[:3]


MAX_CATEGORIES = 200
MAX_CLASSES = 20
MIN_IDENTIFIERS = 30
WIDE = 64  # vectors of more numbers are kept as one array
ID_NAME = r"(?i:(^|[\W_])(id|uuid|guid|nbr|key|index))$|[a-z](Id|ID)$"
LOCAL_DATE = r"\d\d?[./-]\d\d?[./-]\d+"
PRECISIONS = (8, 11, 24)  # the significant bits of bfloat16, float16 and float32


@dataclass(frozen=True)
class Samples:
    columns: dict[Hashable, pd.Series]
    """Numbers or text. The real rows come first."""
    is_real: np.ndarray
    notes: list[str]
    are_vectors: bool
    """Whether they are embeddings: numbers whose columns have no names but such as e0, e1."""
    wide: pd.DataFrame | None = None
    """Long vectors, in place of `columns`."""

    @classmethod
    def of(cls, real: pd.DataFrame, generated: pd.DataFrame) -> Self:
        is_real, columns, notes = np.arange(len(real) + len(generated)) < len(real), {}, []
        if _unnamed(real) != _unnamed(generated) and real.shape[1] > 1:
            notes.append("One side's columns have no names, so they are matched by position.")
        generated = _matched(real, generated, "samples")
        stems = {re.sub(r"\d+", "", str(name)) for name in real}
        numeric = all(dtype.kind in "fiu" for dtype in {*real.dtypes, *generated.dtypes})
        vectors = numeric and len(stems) == 1 and (_unnamed(real) or real.shape[1] > 1)
        if vectors and real.shape[1] > WIDE:
            names = sorted(real.columns, key=_alphabetical)
            with np.errstate(over="ignore"):
                wide = np.vstack([side[names].astype(np.float32) for side in (real, generated)])
            if np.isfinite(wide).all():
                return cls({}, is_real, notes, True, pd.DataFrame(wide, columns=names, copy=False))
        for name in sorted(real.columns, key=_alphabetical):
            values, kind = _one_form(real[name], generated[name], "samples")
            if kind in ("number", "text") and _identifies(name, values[is_real], values[~is_real]):
                notes.append(f"Left out `{name}`, which looks like an identifier.")
            else:
                _check(name, values, is_real)
                columns[name] = values
        if not columns:
            raise InputError(" ".join(["The samples have no column besides the group.", *notes]))
        return cls(columns, is_real, notes, vectors)

    def matrix(self, without: Hashable = None) -> np.ndarray:
        """Categories are one-hot. That a value is missing is a column too, for it can differ."""
        if self.wide is not None:
            kept = self.wide.drop(columns=without, errors="ignore") if without else self.wide
            return np.ascontiguousarray(kept)
        parts = []
        for name, values in self.columns.items():
            if isinstance(without, str) and plain(str(name)) == plain(without):
                continue
            missing = values.isna()
            if values.dtype != float:
                parts.append(pd.get_dummies(values))
            elif not missing.all():
                parts.append(values.fillna(values.median()) if missing.any() else values)
            if missing.any():
                parts.append(missing)
        if not parts:
            raise InputError("The samples have no column with values to learn from.")
        return np.column_stack(parts).astype(float)

    def why_told_apart(self) -> str:
        """Divergences have a ceiling, so a column that gives the side away hides all else."""
        telling = [
            f"`{name}`"
            for name, values in self.columns.items()
            if column_distance(values[self.is_real], values[~self.is_real])[0] > 0.6
        ]
        note = (
            "In every group, generated samples are easy to tell from real ones, which can hide a "
            "difference between the groups."
        )
        if telling:
            note += f" These columns do that alone: {', '.join(telling[:8])}. Drop any that only "
            note += "names a row or its source."
        return note


def joint_groups(real: pd.DataFrame, generated: pd.DataFrame) -> tuple[np.ndarray, pd.Index]:
    """Each real and then each generated sample's group, named as the real samples first name it."""
    for side in (real, generated):
        factorise(side)  # so that a message counts rows within one side
    generated, named = _matched(real, generated, "groups"), {}
    for name in real:
        sides = [real[name], generated[name]]
        codes = pd.factorize(_one_form(sides[0], sides[1], "groups")[0])[0]
        if sides[0].dtype != sides[1].dtype:
            sides = [side.astype(object) for side in sides]
        first = np.unique(codes, return_index=True)[1]
        named[name] = pd.concat(sides).iloc[first[codes]].reset_index(drop=True).infer_objects()
    return factorise(pd.DataFrame(named))


def joint_labels(real: pd.Series, generated: pd.Series) -> np.ndarray:
    """Each real and then each generated sample's class, as a code."""
    for side, labels in {"real": real, "generated": generated}.items():
        if (missing := labels.isna()).any():
            raise InputError(f"The {side} label is missing in row {missing.argmax() + 1}.")
    codes, classes = pd.factorize(_one_form(real, generated, "labels")[0])
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"The label must have 2 to {MAX_CLASSES} values, and has {len(classes):,}. For a "
            "number, use a comparison such as `income>=50`."
        )
    return codes


def _unnamed(table: pd.DataFrame) -> bool:
    return list(table.columns) == list(range(table.shape[1]))


def _alphabetical(name: Hashable) -> str:
    """With `v[2]` before `v[10]`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), plain(str(name)))


def _matched(real: pd.DataFrame, generated: pd.DataFrame, what: str) -> pd.DataFrame:
    """`generated` with the real names. One column, or unnamed ones, are matched by position."""
    width = real.shape[1]
    if width == generated.shape[1] and (width == 1 or _unnamed(real) != _unnamed(generated)):
        return generated.set_axis(real.columns, axis=1)
    spelt = {plain(str(name)): name for name in real if name not in generated}
    generated = generated.rename(
        columns=lambda name: name if name in real else spelt.pop(plain(str(name)), name)
    )
    if _unnamed(real) and _unnamed(generated) and width != generated.shape[1]:
        raise InputError(
            f"The real {what} have {width:,} columns, and the generated ones "
            f"{generated.shape[1]:,}."
        )
    if odd := set(real.columns) ^ set(generated.columns):
        raise InputError(
            f"The real and generated {what} must have the same columns. Only one side has: "
            f"{', '.join(sorted(map(str, odd))[:8])}."
        )
    return generated


def _one_form(real: pd.Series, generated: pd.Series, what: str) -> tuple[pd.Series, Kind]:
    """Both sides' values in a row. Text is read as the other side's kind, if it can be."""
    sides = [real, generated]
    kinds = [kind_of(side) for side in sides if side.notna().any()] or ["number"]
    kind = next((kind for kind in kinds if kind != "text"), kinds[0])
    try:
        read = [canonical(side, kind) for side in sides]
    except InputError as error:
        read = [canonical(side, "text") for side in sides]
        shared = set(read[0].dropna()) & set(read[1].dropna())
        if what == "samples" and not (kind == "number" and shared):  # codes, such as 57 and V57
            first, second = ("text" if each == "text" else f"{each}s" for each in kinds)
            raise InputError(
                f"Column `{real.name}` has {first} in the real samples and {second} in the "
                f"generated ones. {error}"
            ) from error
        kind = "text"
    if kind == "text":
        codes, spellings = pd.factorize(pd.concat(read))
        folded = pd.Series([TRUTHS.get(text, text) for text in map(plain, spellings)], dtype="str")
        return folded.reindex(codes).reset_index(drop=True), kind
    values = [side.to_numpy() for side in read]
    if kind == "number":
        values = _one_precision(values)
    return pd.Series(np.concatenate(values)), kind


def _one_precision(sides: list[np.ndarray]) -> list[np.ndarray]:
    """Both sides as coarse as the coarser was stored, or a tree would tell 0.1 from 0.1.

    A side may have been widened since, so its values tell and not its type. Rounding that is large
    beside the column's spread is a real loss, and stays.
    """
    both = np.concatenate(sides)
    present = both[np.isfinite(both)]
    if not len(present) or np.abs(present).max() > np.finfo(np.float32).max:
        return sides
    single = [side.astype(np.float32).astype(float) for side in sides]
    for bits in PRECISIONS:
        rounded = [_rounded(side, bits) for side in single]
        stored_so = any(
            np.array_equal(coarse, side, equal_nan=True) and not np.isnan(side).all()
            for coarse, side in zip(rounded, single, strict=True)
        )
        coarse = np.concatenate(rounded)[np.isfinite(both)]
        one_value = bits == PRECISIONS[-1] and np.ptp(coarse) == 0 and (present % 1).any()
        if stored_so and (one_value or np.abs(coarse - present).max() <= present.std() / 20):
            return rounded if bits == PRECISIONS[-1] or (present % 1).any() else sides
    return sides


def _rounded(values: np.ndarray, bits: int) -> np.ndarray:
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.round(mantissa * 2**bits), exponent - bits)


def _identifies(name: Hashable, real: pd.Series, generated: pd.Series) -> bool:
    """Whether a column names rows, and so would tell the sides apart whatever the generator did."""
    real, generated, called_so = real.dropna(), generated.dropna(), re.search(ID_NAME, str(name))
    if len(real) < MIN_IDENTIFIERS or (real.dtype == float and (real % 1 != 0).any()):
        return False
    if called_so:
        return real.nunique() > len(real) / 2 or not generated.isin(real).any()
    if real.nunique() < 0.95 * len(real):
        return False
    if real.dtype != float:  # prose and dates are content
        return not (real.str.contains(" ") | real.str.fullmatch(LOCAL_DATE)).any()
    return any(_counts_rows(side) for side in (real, generated))


def _counts_rows(values: pd.Series) -> bool:
    if len(values) < MIN_IDENTIFIERS or not values.is_unique or (values % 1 != 0).any():
        return False
    return bool(np.ptp(values) < 2 * len(values) or values.diff().nunique() == 1)


def _check(name: Hashable, values: pd.Series, is_real: np.ndarray) -> None:
    if values.dtype != float:
        if (count := values.nunique()) > MAX_CATEGORIES:
            raise InputError(
                f"Column `{name}` has {count:,} different values that are not numbers, and the "
                f"limit is {MAX_CATEGORIES}. Drop it, embed it (--text), or write its "
                "dates as 2024-12-31."
            )
        return
    for side, rows in {"real": is_real, "generated": ~is_real}.items():
        if (infinite := np.isinf(values.to_numpy()[rows])).any():
            raise InputError(
                f"Column `{name}` of the {side} samples is infinite in row "
                f"{infinite.argmax() + 1}. Correct or remove such rows."
            )
