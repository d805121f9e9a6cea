"""The work of `fairteach audit`: the classifier audit on a file, and the limits on its gaps."""

import difflib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from fairteach.data.files import read_file
from fairteach.data.selection import (
    complete,
    groups_of,
    in_column_units,
    label_of,
    name_of,
    reference_among,
)
from fairteach.data.settings import Dialect
from fairteach.data.typer import RawTable
from fairteach.errors import InputError
from fairteach.metrics.audit import audit
from fairteach.metrics.audit_result import Audit
from fairteach.metrics.criteria import CRITERIA, MEANS, SYNONYMS, Task
from fairteach.metrics.gaps import ROUNDING, against_reference
from fairteach.metrics.inputs import refuse_options
from fairteach.metrics.labels import TwoClasses
from fairteach.metrics.limits import check_limits
from fairteach.metrics.periods import periods_in
from fairteach.metrics.rows import CLASS_RATES
from fairteach.metrics.tasks import task_of, values_of
from fairteach.report.audit import Reference, audit_report
from fairteach.report.audit_summary import Wording, broken_limits
from fairteach.report.render import Report
from fairteach.report.text import listed, number


@dataclass(frozen=True, kw_only=True)
class AuditRequest:
    """The options of `fairteach audit`. A column may be a comparison, such as `age<=25`."""

    prediction: str
    groups: Sequence[str]
    label: str | None = None
    score: str | None = None
    given: Sequence[str] = ()
    weight: str | None = None
    favourable: int | None = None
    """The outcome that is good for a person, which is audited as the positive one. None is 1."""
    reference: str | None = None
    fail_above: Sequence[str] = ()
    """Limits, such as `equalized_odds=0.05`."""
    over: str | None = None
    """A column of dates, or of the labels of periods."""
    each: bool = False
    """Whether each of `groups` is audited alone too."""
    task: Task | None = None


@dataclass(frozen=True)
class AuditedFile:
    """What `fairteach audit` has to say of a file."""

    report: Report
    reading_notes: list[str]
    """How the file was read."""
    broken_limits: list[str]
    """A sentence for each limit that a gap is above."""


def audit_file(path: Path, dialect: Dialect, request: AuditRequest) -> AuditedFile:
    """Audit the predictions in a file, and check the gaps against their limits."""
    limits = parse_limits(request.fail_above)
    table = read_file(path, dialect)
    in_units = _in_column_units(request, table)
    with saying_what_was_missing(table, path):
        task = request.task or task_of(table, request.label, request.prediction)
        if task == "binary":
            result = _audit_two_classes(table, in_units)
        else:
            result = _audit_classes_or_numbers(table, in_units, task)
    reference = None if request.reference is None else _against(result, request.reference)
    _require_measured(result, limits)
    notes = table.messages()
    checks = check_limits(result, limits)
    report = audit_report(
        result,
        f"Audit of {path.name}",
        _subject(request, result),
        reference,
        notes,
        wording=Wording.of_columns(request.label, request.prediction, result.pos_label != 0),
        checks=checks,
    )
    return AuditedFile(report, notes, broken_limits(checks))


def _in_column_units(request: AuditRequest, table: RawTable) -> AuditRequest:
    return replace(
        request,
        label=request.label and in_column_units(table, request.label),
        prediction=in_column_units(table, request.prediction),
        groups=[in_column_units(table, group) for group in request.groups],
        given=[in_column_units(table, stratum) for stratum in request.given],
    )


def _audit_classes_or_numbers(table: RawTable, request: AuditRequest, task: Task) -> Audit:
    options = {"--favourable": request.favourable, "--score": request.score}
    refuse_options(task, **options, **{"--given": request.given or None})
    return audit(
        complete(values_of(table, request.label, task)) if request.label else None,
        complete(values_of(table, request.prediction, task)),
        task=task,
        **_shared_arguments(table, request),
    )


def _shared_arguments(table: RawTable, request: AuditRequest) -> dict[str, Any]:
    return {
        "sensitive_features": groups_of(table, list(request.groups)),
        "sample_weight": complete(table.numbers(request.weight)) if request.weight else None,
        "over": None if request.over is None else periods_in(table, request.over),
        "each": request.each,
    }


def _audit_two_classes(table: RawTable, request: AuditRequest) -> Audit:
    assumed = request.favourable is None
    kind = TwoClasses(1 if request.favourable is None else request.favourable)
    holds = "holds" if kind.favourable else "does not hold"
    note = (
        f"The positive, favourable outcome is {kind.favourable}, where `{request.prediction}` "
        f"{holds}."
    )
    if assumed:
        note += " That is assumed: if it is the bad outcome, give --favourable 0."

    label = _outcome(table, request.label, "true label") if request.label else None
    score = _score(table, request.score) if request.score else None
    if score is not None and not kind.favourable and score.between(0, 1).all():
        score = kind.orient(score)
        note += f" Its score is 1 minus `{request.score}`."
    result = audit(
        label,
        _outcome(table, request.prediction, "prediction"),
        y_score=score,
        given=groups_of(table, list(request.given)) if request.given else None,
        pos_label=kind.favourable,
        **_shared_arguments(table, request),
    )
    result = replace(result, notes=[*result.notes, note])
    return _as_assumed(result) if assumed else result


def _as_assumed(result: Audit) -> Audit:
    """Mark an audit, and each of its parts, as one whose favourable outcome was not given."""
    return replace(
        result,
        assumed=True,
        attributes={name: _as_assumed(part) for name, part in result.attributes.items()},
        periods={name: _as_assumed(part) for name, part in result.periods.items()},
    )


def _outcome(table: RawTable, column: str, role: str) -> pd.Series:
    return complete(label_of(table, column, role)).astype(int)


def _score(table: RawTable, column: str) -> pd.Series:
    score = complete(table.numbers(column))
    if table.type_of(str(score.name)).percent:
        table.notes.append(f"`{score.name}` is in per cent: 50% is the score 0.5.")
        return score / 100
    return score


def _against(result: Audit, group: str) -> Reference:
    groups = result.compared.index
    names = [name_of(each) for each in groups]
    name = reference_among(names, group)
    return Reference(name, against_reference(result.rates, groups, names.index(name)))


def _subject(request: AuditRequest, result: Audit) -> str:
    subject = f"Who gets `{request.prediction}`"
    if request.label:
        subject = f"How `{request.prediction}` predicts `{request.label}`"
    subject += f", by {listed([f'`{group}`' for group in request.groups])}"
    subject += f", in {result.by_group['count'].sum():,} rows"
    if result.periods:
        subject += f" and {len(result.periods)} periods of `{request.over}`"
    return f"{subject}."


@contextmanager
def saying_what_was_missing(table: RawTable, path: Path) -> Iterator[None]:
    """Add to any refusal the file's name, and the words that were read as missing values."""
    try:
        yield
    except InputError as error:
        hints = [
            f"\n`{name}`: {remarks['missing']} --na changes that."
            for name, remarks in table.remarks.items()
            if "`" in remarks.get("missing", "")
        ]
        raise InputError(f"In {path.name}: {error}{''.join(hints)}") from error


def parse_limits(limits: Sequence[str], known: Collection[str] = CRITERIA) -> dict[str, float]:
    """Read limits such as `equalized_odds=0.05`. Of two on one criterion, the lower counts."""
    parsed: dict[str, float] = {}
    for text in limits:
        name, _, limit = text.partition("=")
        name = SYNONYMS.get(name, name)
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=3, cutoff=0)
            raise InputError(f"There is no criterion `{name}`. The nearest: {', '.join(nearest)}.")
        value = float(pd.to_numeric(limit, errors="coerce"))
        if not value >= 0:
            raise InputError(f"Write the limit as a number of at least 0, as in `{name}=0.05`.")
        parsed[name] = min(value, parsed.get(name, value))
    return parsed


def _require_measured(result: Audit, criteria: Collection[str]) -> None:
    for name in criteria:
        if name in result.gaps.index:
            continue
        if not _is_for(name, result.task):
            raise InputError(f"{name} is not measured in the task {result.task}.")
        if "given" in CRITERIA[name].rates:
            raise InputError(f"{name} needs --given.")
        raise InputError(f"{name} needs {'--score' if 'tp' in result.by_group else '--label'}.")


def _is_for(criterion: str, task: Task) -> bool:
    rates = set(CRITERIA[criterion].rates)
    if task == "regression":
        return rates <= {"positive_rate", *MEANS}
    if task == "multiclass":
        return rates <= {*CLASS_RATES, "accuracy"} and not CRITERIA[criterion].summed
    return not rates & set(MEANS)


def above_limits(values: Mapping[str, float], limits: Mapping[str, float]) -> list[str]:
    """Give a sentence for each value that is above its limit, or undefined."""
    return [
        f"{name} is {number(values[name], 4)}, and its limit is {limit:g}."
        for name, limit in limits.items()
        if not values[name] <= limit + ROUNDING
    ]
