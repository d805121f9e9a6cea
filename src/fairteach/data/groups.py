"""Groups' names, and which groups are large enough to be held to a tolerance."""

import csv
import difflib
import io
from collections.abc import Hashable

import pandas as pd

from fairteach.data.spelling import TEXT, as_text, meaning, plain
from fairteach.errors import InputError

MAX_GROUPS = 100
MAX_CONSTRAINED = 12
UNKNOWN = "(missing)"


def name_of(group: Hashable) -> str:
    """Name a group. An intersection's parts are joined as in a CSV file, so no two share a name."""
    if not isinstance(group, tuple):
        return str(group)
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(group)
    return line.getvalue()


def parts_of(name: str) -> tuple[str, ...]:
    """Reduce a group's name to what its spellings share: the meaning of each of its parts."""
    parts = next(csv.reader([" ".join(name.split())]), [])
    return tuple(map(meaning, parts))


def joint_names(attributes: pd.DataFrame) -> pd.Series:
    """Name each row's group. It is `UNKNOWN` if any of its attributes is missing."""
    text = attributes.apply(as_text)
    codes, combinations = pd.MultiIndex.from_frame(text.fillna("")).factorize()
    if len(combinations) > MAX_GROUPS:
        raise InputError(
            f"There are {len(combinations):,} groups, and the limit is {MAX_GROUPS}. "
            "Merge some, or use a comparison such as `age<=25`."
        )
    names = [name_of(parts if len(parts) > 1 else parts[0]) for parts in combinations]
    group = pd.Series(pd.Index(names, dtype=TEXT)[codes], text.index)
    return group.mask(text.isna().any(axis=1), UNKNOWN)


def group_rule(min_group: int) -> str:
    """Say what a group needs in order to be constrained."""
    least = _least_of_a_label(min_group)
    return f"{min_group} rows to learn from, and {least} with each label (--min-group)"


def small_groups(label: pd.Series, group: pd.Series, min_group: int) -> pd.Series:
    """Describe, by name, the groups that are unknown or break `group_rule`."""
    sizes = label.groupby(group).agg(["size", "sum"])
    rarer = sizes["sum"].clip(upper=sizes["size"] - sizes["sum"])
    large = (sizes["size"] >= min_group) & (rarer >= _least_of_a_label(min_group))
    return _described(label, group)[~large | (sizes.index == UNKNOWN)]


def constrained(label: pd.Series, group: pd.Series, min_group: int) -> tuple[list[str], list[str]]:
    """List the groups that keep `group_rule`, and give a note on the others if there are any."""
    described = _described(label, group)
    small = small_groups(label, group, min_group)
    large = list(described.index.drop(small.index))
    rule = group_rule(min_group)
    if not 2 <= len(large) <= MAX_CONSTRAINED:
        more = ", and more" if len(described) > MAX_CONSTRAINED else ""
        raise InputError(
            f"There must be 2 to {MAX_CONSTRAINED} groups that have {rule}, and there are "
            f"{len(large)}. Merge groups, use a comparison such as `age<=25`, or change that "
            f"setting. The groups: {', '.join(described.head(MAX_CONSTRAINED))}{more}."
        )
    if small.empty:
        return large, []
    return large, [f"Not constrained: {', '.join(small)}. A group must be known, and have {rule}."]


def reference_among(names: list[str], group: str) -> str:
    """Find the group that --reference names, in any case."""
    if group in names:
        return group
    matches = [name for name in names if plain(name) == plain(group)]
    if len(matches) != 1:
        nearest = ", ".join(f"`{name}`" for name in difflib.get_close_matches(group, names, 12, 0))
        raise InputError(f"--reference must name a group, and `{group}` is none. Try: {nearest}.")
    return matches[0]


def _least_of_a_label(min_group: int) -> int:
    return max(min_group // 6, 1)


def _described(label: pd.Series, group: pd.Series) -> pd.Series:
    sizes = label.groupby(group).agg(["size", "sum"])
    words = [
        f"`{name}` ({n_rows:,} rows, {n_positive:,} positive)"
        for name, n_rows, n_positive in sizes.itertuples()
    ]
    return pd.Series(words, sizes.index, dtype=TEXT)
