"""The group that --reference names."""

import difflib

from fairteach.data.tabular.spelling import plain
from fairteach.errors import InputError


def reference_among(names: list[str], group: str) -> str:
    matches = [group] if group in names else [n for n in names if plain(n) == plain(group)]
    if len(matches) != 1:
        nearest = ", ".join(f"`{n}`" for n in difflib.get_close_matches(group, names, 12, 0))
        raise InputError(f"--reference must name a group, and `{group}` is none. Try: {nearest}.")
    return matches[0]
