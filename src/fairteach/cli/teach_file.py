"""`fairteach teach`: a file in, and a folder out, with the model and the evidence for it."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairteach.cli.output import beside, require_replaceable, whole_folder
from fairteach.cli.thresholds import in_column_units
from fairteach.counterfactual.tabular.quality import examples
from fairteach.data.checksums import file_hash
from fairteach.data.settings import Layout
from fairteach.data.tabular.columns import Numbers
from fairteach.data.tabular.frames import Kind
from fairteach.data.tabular.raw_table import RawTable
from fairteach.data.tabular.reading import Records, read_raw_table, split_records
from fairteach.data.tabular.selection import (
    commonest,
    compared_values,
    complete,
    label_of,
    source_of,
)
from fairteach.data.tabular.stored_reading import Reading
from fairteach.errors import InputError
from fairteach.estimator import fitting, stored
from fairteach.estimator.taught import Taught
from fairteach.evaluation import held_out as evidence
from fairteach.report import taught_page
from fairteach.report.text import write_csv
from fairteach.teaching.mix.any_student import named_student
from fairteach.teaching.settings import Goal
from fairteach.teaching.students.named import STUDENTS

FILES = (stored.DOCUMENT, stored.ARRAYS, "heldout.csv", "taught.csv", "report.json", "report.html")
TIMES: dict[str, Kind] = {"dates": "date", "durations": "duration"}


@dataclass(frozen=True)
class Job:
    path: Path
    layout: Layout
    goal: Goal
    student: str
    baseline: str | None
    seed: int
    favourable: int | None
    """None if the user did not say. 1 is then assumed."""
    examples: bool


def teach_file(job: Job, out: Path, say: Callable[[str], None]) -> dict[str, Any]:
    """Writes `FILES` in `out`, all or none, and gives the content of report.json."""
    if job.path.resolve().is_relative_to(out.resolve()) and job.path.name in FILES:
        raise InputError(f"--out would overwrite {job.path}, which is the input. Choose another.")
    require_replaceable(out, FILES)
    params, layout = fitting.shipped_params(), job.layout
    raw = read_raw_table([job.path], layout)
    groups = [in_column_units(raw, group) for group in layout.groups]
    layout = replace(layout, label=in_column_units(raw, layout.label), group=groups)
    job = replace(job, layout=layout, baseline=job.baseline and in_column_units(raw, job.baseline))
    raw, records, parts = split_records(raw, layout, params.split, job.seed)
    features, label, group = records.features, records.label, records.group
    deployed = None
    if job.baseline:
        if source_of(raw, job.baseline) == label.name:
            raise InputError(f"`{label.name}` is both the label and the baseline.")
        deployed = complete(label_of(raw, job.baseline, "baseline")[label.index])
        features = features.drop(columns=source_of(raw, job.baseline), errors="ignore")
    held_out = parts == "test"
    if not held_out.any():
        raise InputError("There are too few rows, or values of --split-by, to hold some out.")

    training = features[~held_out], label[~held_out], group[~held_out]
    favourable = 1 if job.favourable is None else job.favourable
    taught = fitting.teach(
        *training,
        job.goal,
        params,
        student=named_student(job.student, params.logistic.l2, job.seed),
        sees_group=not layout.hide_group,
        min_group=layout.min_group,
        seed=job.seed,
        kinds={name: TIMES.get(raw.type_of(name).kind, "number") for name in features},
        favourable=favourable,
        teacher="mix",
        progress=lambda stage, done, total: say(stage),
    )
    model = taught.model.knowing(group)
    new = features[held_out], group[held_out]
    if deployed is None:
        before = taught.plain.knowing(group).scores(*new) > 0.5
    else:
        before = deployed[held_out].to_numpy(bool)
    score = model.scores(*new)
    columns = {
        "before": before.astype(int),
        "prediction": (score > 0.5).astype(int),
        "score": score,
    }
    rows = pd.DataFrame({"label": label[held_out], "group": group[held_out], **columns})

    report = evidence.weigh(rows, taught.rows.groups, job.goal, label[~held_out].mean(), favourable)
    unusual = [f"Among the held-out rows: {line}" for line in model.out_of_range(new[0])]
    report["warnings"] = [*taught.warnings, *unusual, *report["warnings"]]
    report |= _method(job, raw, records, held_out, model.columns.describe(features[~held_out]))
    page = taught_page.html(report, _mix(taught), _examples(taught) if job.examples else None)
    compared = {} if layout.hide_group else compared_values(raw, layout.groups)
    with whole_folder(out, FILES) as folder:
        stored.Stored(model, layout.groups, compared, Reading.of(raw), layout.label).write(folder)
        write_csv(rows.reset_index(), folder / "heldout.csv", exact=True)
        write_csv(_training_set(taught), folder / "taught.csv", exact=True)
        (folder / "report.html").write_text(page, encoding="utf-8")
        (folder / "report.json").write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    return report


def _method(
    job: Job, raw: RawTable, records: Records, held_out: np.ndarray, features: dict[str, str]
) -> dict[str, Any]:
    """What was asked for, and how each column was read."""
    layout = job.layout
    roles = dict.fromkeys(map(raw.name, layout.drop), "Left out, as asked.")
    roles |= {source_of(raw, group): "The group." for group in layout.groups}
    label = raw.values(source_of(raw, layout.label))
    roles[str(label.name)] = (
        f"The label, 1 in {records.label.mean():.1%} of rows. {commonest(label)}"
    )
    if job.baseline:
        roles[source_of(raw, job.baseline)] = "The deployed model's predictions."
    if layout.split_by:
        roles[raw.name(layout.split_by)] = "Rows that share it are on one side of the split."
    columns = {
        name: " ".join([(roles | features)[name], *raw.remarks[name].values()])
        for name in raw.cells
    }
    return {
        "file": {
            "name": job.path.name,
            "sha256": file_hash(job.path),
            "notes": list(dict.fromkeys(raw.notes)),
        },
        "rows": {"training": int((~held_out).sum()), "held_out": int(held_out.sum())},
        "label": layout.label,
        "favourable_assumed": job.favourable is None,
        "group": layout.groups,
        "sees_group": not layout.hide_group,
        "student": STUDENTS[job.student],
        "baseline": job.baseline,
        "split_by": layout.split_by,
        "seed": job.seed,
        "columns": columns,
    }


def _mix(taught: Taught) -> pd.DataFrame:
    mix, groups = taught.mix, taught.rows.groups
    assert mix is not None
    weight, real = mix.sum(2), mix.diagonal(axis1=0, axis2=2).T
    index = pd.MultiIndex.from_product([groups, [0, 1]], names=["group", "label"])
    return pd.DataFrame({"weight": weight.ravel(), "swapped": 1 - (real / weight).ravel()}, index)


def _examples(taught: Taught) -> pd.DataFrame:
    rows = examples(taught.rows, taught.versions, 2)
    for name, how in taught.model.columns.used.items():
        if isinstance(how, Numbers) and how.kind != "number":
            rows[name] = rows[name].map(how.shown)
    return rows


def _training_set(taught: Taught) -> pd.DataFrame:
    found = taught.training_set()
    return beside(found.features, found.about)
