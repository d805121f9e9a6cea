"""The two audits on files, with columns chosen as on the command line."""

import difflib
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from fairteach.data.files import read_file
from fairteach.data.reading import (
    column_of,
    feature_of,
    label_of,
    numbers_of,
    select,
    warn_of_missing_groups,
)
from fairteach.errors import InputError
from fairteach.metrics.audit import Audit, audit
from fairteach.metrics.criteria import CRITERIA, SYNONYMS
from fairteach.report.text import number

if TYPE_CHECKING:  # scikit-learn takes seconds to import
    from fairteach.metrics.sample_audit import SampleAudit


def attributes(cells: pd.DataFrame, expressions: list[str]) -> pd.DataFrame:
    """The groups or strata. An empty cell is missing."""
    values = {}
    for expression in expressions:
        if expression in cells:
            values[expression] = cells[expression].replace("", None)
            warn_of_missing_groups(values[expression])
        else:
            _, truth = select(cells, expression, must_vary=False)
            values[expression] = truth.map({True: expression, False: f"not {expression}"})
    return pd.DataFrame(values)


def audit_file(
    path: Path, label: str, prediction: str, groups: list[str], score: str | None, given: list[str]
) -> Audit:
    cells = read_file(path)
    return audit(
        label_of(cells, label)[1],
        label_of(cells, prediction, "prediction")[1],
        sensitive_features=attributes(cells, groups),
        y_score=numbers_of(column_of(cells, score)) if score else None,
        given=attributes(cells, given) if given else None,
    )


def audit_sample_files(
    real: Path, generated: Path, groups: list[str], drop: list[str]
) -> "SampleAudit":
    from fairteach.metrics.sample_audit import audit_samples

    cells = {path: read_file(path) for path in (real, generated)}
    for name in set(drop).difference(*cells.values()):
        column_of(cells[real], name)  # which names the nearest
    (x, a), (y, b) = (_samples(path, cells[path], groups, drop) for path in (real, generated))
    return audit_samples(x, y, real_groups=a, generated_groups=b)


def _samples(
    path: Path, cells: pd.DataFrame, groups: list[str], drop: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A file's features and groups. A column that is itself a group is no feature."""
    try:
        kept = [name for name in cells if name not in [*groups, *drop]]
        features = pd.DataFrame(
            {name: feature_of(column_of(cells, name)) for name in kept}, cells.index
        )
        return features, attributes(cells, groups)
    except InputError as error:
        raise InputError(f"In {path.name}: {error}") from error


def parse_limits(limits: list[str]) -> dict[str, float]:
    parsed: dict[str, float] = {}
    for text in limits:
        name, _, limit = text.partition("=")
        name = SYNONYMS.get(name, name)
        if name not in CRITERIA:
            nearest = difflib.get_close_matches(name, CRITERIA, n=3, cutoff=0)
            raise InputError(f"There is no criterion `{name}`. The nearest: {', '.join(nearest)}.")
        if not (value := pd.to_numeric(limit, errors="coerce")) >= 0:
            raise InputError(f"Write the limit as a number of at least 0, as in `{name}=0.05`.")
        parsed[name] = min(float(value), parsed.get(name, float("inf")))
    return parsed


def broken_limits(found: Audit, limits: dict[str, float]) -> list[str]:
    """An undefined difference breaks its limit."""
    for name in limits.keys() - set(found.gaps.index):
        raise InputError(
            f"{name} needs {'--given' if name == 'conditional_parity' else '--score'}."
        )
    differences = found.gaps["difference"]
    return [
        f"{name} is {number(value, 4)}, and its limit is {limit:g}."
        for name, limit in limits.items()
        if not (value := differences[name]) <= limit + 1e-12
    ]
