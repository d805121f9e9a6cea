"""The group that --reference names.

Groups' names, and which groups are large enough to be held to a tolerance.
"""

import csv
import difflib
import io
from collections.abc import Hashable

import pandas as pd

from fairteach.data.selection import as_text
from fairteach.data.spelling import plain
from fairteach.errors import InputError

MAX_GROUPS, MAX_CONSTRAINED = 100, 12
UNKNOWN = "(missing)"


def name_of(group: Hashable) -> str:
    """An intersection's parts are joined as in a CSV file, so no two share a name."""
    if not isinstance(group, tuple):
        return str(group)
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(group)
    return line.getvalue()


def joint_names(attributes: pd.DataFrame) -> pd.Series:
    """Each row's group. It is `UNKNOWN` if any of its attributes is missing."""
    text = attributes.apply(as_text)
    codes, combinations = pd.MultiIndex.from_frame(text.fillna("")).factorize()
    if len(combinations) > MAX_GROUPS:
        raise InputError(
            f"There are {len(combinations):,} groups, and the limit is {MAX_GROUPS}. "
            "Merge some, or use a comparison such as `age<=25`."
        )
    names = pd.Index([name_of(parts if parts[1:] else parts[0]) for parts in combinations])
    return pd.Series(names[codes], text.index).mask(text.isna().any(axis=1), UNKNOWN)


def group_rule(min_group: int) -> str:
    return f"{min_group} rows to learn from, and {_least(min_group)} with each label (--min-group)"


def small_groups(label: pd.Series, group: pd.Series, min_group: int) -> pd.Series:
    """By name, the counts in words of the groups that are unknown or break `group_rule`."""
    sizes = label.groupby(group).agg(["size", "sum"])
    rarer = sizes["sum"].clip(upper=sizes["size"] - sizes["sum"])
    large = (sizes["size"] >= min_group) & (rarer >= _least(min_group)) & (sizes.index != UNKNOWN)
    return _in_words(label, group)[~large]


def constrained(label: pd.Series, group: pd.Series, min_group: int) -> tuple[list[str], list[str]]:
    """The groups with `min_group` rows and a sixth as many of each label, and a note on others."""
    listed, small = _in_words(label, group), small_groups(label, group, min_group)
    large, rule = list(listed.index.drop(small.index)), group_rule(min_group)
    if not 2 <= len(large) <= MAX_CONSTRAINED:
        more = ", and more" if len(listed) > 12 else ""
        raise InputError(
            f"There must be 2 to {MAX_CONSTRAINED} groups that have {rule}, and there are "
            f"{len(large)}. Merge groups, use a comparison such as `age<=25`, or change that "
            f"setting. The groups: {', '.join(listed.head(12))}{more}."
        )
    if small.empty:
        return large, []
    return large, [f"Not constrained: {', '.join(small)}. A group must be known, and have {rule}."]


def _least(min_group: int) -> int:
    return max(min_group // 6, 1)


def _in_words(label: pd.Series, group: pd.Series) -> pd.Series:
    sizes = label.groupby(group).agg(["size", "sum"])
    words = [f"`{name}` ({n:,} rows, {k:,} positive)" for name, n, k in sizes.itertuples()]
    return pd.Series(words, sizes.index, dtype="str")


def reference_among(names: list[str], group: str) -> str:
    matches = [group] if group in names else [n for n in names if plain(n) == plain(group)]
    if len(matches) != 1:
        nearest = ", ".join(f"`{n}`" for n in difflib.get_close_matches(group, names, 12, 0))
        raise InputError(f"--reference must name a group, and `{group}` is none. Try: {nearest}.")
    return matches[0]
