"""The two audits on files, with columns chosen as on the command line."""

import difflib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from fairteach.data.settings import Dialect
from fairteach.data.tabular.files import read_file
from fairteach.data.tabular.groups import UNKNOWN
from fairteach.data.tabular.raw_table import RawTable
from fairteach.data.tabular.selection import complete, groups_of, label_of
from fairteach.errors import InputError
from fairteach.metrics.audit import Audit, audit
from fairteach.metrics.criteria import CRITERIA, SYNONYMS
from fairteach.report.text import number

if TYPE_CHECKING:  # scikit-learn takes seconds to import
    from fairteach.metrics.sample_audit import SampleAudit


def audit_file(
    path: Path,
    dialect: Dialect,
    label: str,
    prediction: str,
    groups: list[str],
    score: str | None,
    given: list[str],
) -> Audit:
    raw = read_file(path, dialect)
    with _saying_what_was_missing(raw, path):
        return audit(
            complete(label_of(raw, label)),
            complete(label_of(raw, prediction, "prediction")),
            sensitive_features=groups_of(raw, groups),
            y_score=complete(raw.numbers(score)) if score else None,
            given=groups_of(raw, given) if given else None,
        )


def audit_sample_files(
    real: Path, generated: Path, dialect: Dialect, groups: list[str], drop: list[str]
) -> "SampleAudit":
    from fairteach.metrics.sample_audit import audit_samples

    raws = [read_file(path, dialect) for path in (real, generated)]
    for name in drop:
        if not raws[1].has(name):
            raws[0].name(name)  # which names the nearest
    samples = []
    for path, raw in zip((real, generated), raws, strict=True):
        with _saying_what_was_missing(raw, path):
            samples.append((_features(raw, [*groups, *drop]), groups_of(raw, groups)))
    (x, a), (y, b) = samples
    return audit_samples(x, y, real_groups=a, generated_groups=b)


def _features(raw: RawTable, others: list[str]) -> pd.DataFrame:
    """A missing category is one more category. A missing number is refused."""
    features = {}
    for name in raw.cells.columns.drop([raw.name(name) for name in others if raw.has(name)]):
        values = raw.column(name)
        features[name] = complete(values) if values.dtype == float else values.fillna(UNKNOWN)
    return pd.DataFrame(features, raw.cells.index)


@contextmanager
def _saying_what_was_missing(raw: RawTable, path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        said = [
            f"\n`{name}`: {remarks['missing']} --na changes that."
            for name, remarks in raw.remarks.items()
            if "`" in remarks.get("missing", "")
        ]
        raise InputError(f"In {path.name}: {error}{''.join(said)}") from error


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
