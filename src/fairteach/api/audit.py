"""The classifier audit on a file, with columns chosen as on the command line."""

import difflib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from fairteach.data.files import read_file
from fairteach.data.groups import name_of, reference_among
from fairteach.data.selection import complete, groups_of, in_column_units, label_of
from fairteach.data.settings import Dialect
from fairteach.data.typer import RawTable
from fairteach.errors import InputError
from fairteach.metrics.audit import Audit, audit
from fairteach.metrics.criteria import CRITERIA, SYNONYMS
from fairteach.metrics.gaps import against_reference
from fairteach.report.audit import Reference
from fairteach.report.text import number


class Chosen(NamedTuple):
    """The columns and comparisons of `fairteach audit`."""

    label: str | None
    prediction: str
    groups: list[str]
    score: str | None
    given: list[str]
    weight: str | None


def audit_file(
    path: Path, dialect: Dialect, chosen: Chosen, favourable: int | None
) -> tuple[Audit, list[str]]:
    """The audit, and the reader's notes. The favourable outcome is the positive one."""
    raw, positive = read_file(path, dialect), 1 if favourable is None else favourable
    chosen = chosen._replace(
        label=chosen.label and in_column_units(raw, chosen.label),
        prediction=in_column_units(raw, chosen.prediction),
        groups=[in_column_units(raw, group) for group in chosen.groups],
        given=[in_column_units(raw, stratum) for stratum in chosen.given],
    )
    said = f"The positive, favourable outcome is {positive}, where `{chosen.prediction}` "
    said += "holds." if positive else "does not hold."
    if favourable is None:
        said += " That is assumed: if it is the bad outcome, give --favourable 0."
    with saying_what_was_missing(raw, path):
        label = complete(label_of(raw, chosen.label, "true label")) if chosen.label else None
        score = complete(raw.numbers(chosen.score)) if chosen.score else None
        if score is not None and raw.type_of(str(score.name)).percent:
            score = score / 100
            raw.notes.append(f"`{score.name}` is in per cent: 50% is the score 0.5.")
        if score is not None and not positive and score.between(0, 1).all():
            score = 1 - score
            said += f" Its score is 1 minus `{chosen.score}`."
        found = audit(
            None if label is None else label.astype(int),
            complete(label_of(raw, chosen.prediction, "prediction")).astype(int),
            sensitive_features=groups_of(raw, chosen.groups),
            y_score=score,
            given=groups_of(raw, chosen.given) if chosen.given else None,
            sample_weight=complete(raw.numbers(chosen.weight)) if chosen.weight else None,
            pos_label=positive,
        )
    return replace(found, notes=[*found.notes, said], assumed=favourable is None), raw.messages()


def against(found: Audit, group: str) -> Reference:
    names = list(map(name_of, found.by_group.index))
    name = reference_among(names, group)
    return Reference(name, against_reference(found.rates, found.by_group.index, names.index(name)))


@contextmanager
def saying_what_was_missing(raw: RawTable, path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        said = [
            f"\n`{name}`: {remarks['missing']} --na changes that."
            for name, remarks in raw.remarks.items()
            if "`" in remarks.get("missing", "")
        ]
        raise InputError(f"In {path.name}: {error}{''.join(said)}") from error


def parse_limits(limits: list[str], known: Collection[str] = CRITERIA) -> dict[str, float]:
    parsed: dict[str, float] = {}
    for text in limits:
        name, _, limit = text.partition("=")
        name = SYNONYMS.get(name, name)
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=3, cutoff=0)
            raise InputError(f"There is no criterion `{name}`. The nearest: {', '.join(nearest)}.")
        if not (value := pd.to_numeric(limit, errors="coerce")) >= 0:
            raise InputError(f"Write the limit as a number of at least 0, as in `{name}=0.05`.")
        parsed[name] = min(float(value), parsed.get(name, float("inf")))
    return parsed


def broken_limits(found: Audit, limits: dict[str, float]) -> list[str]:
    if absent := [name for name in limits if name not in found.gaps.index]:
        if absent[0] == "conditional_parity":
            raise InputError("conditional_parity needs --given.")
        raise InputError(f"{absent[0]} needs {'--score' if 'tp' in found.by_group else '--label'}.")
    return above_limits(found.gaps["difference"].to_dict(), limits)


def above_limits(values: Mapping[str, float], limits: dict[str, float]) -> list[str]:
    """An undefined value breaks its limit."""
    return [
        f"{name} is {number(value, 4)}, and its limit is {limit:g}."
        for name, limit in limits.items()
        if not (value := values[name]) <= limit + 1e-12
    ]
