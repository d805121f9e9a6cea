"""`fairteach teach`: a file in, and a folder out, with the model and the evidence for it."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd

from fairteach.api.teach_report import judge, page
from fairteach.data.groups import reference_among
from fairteach.data.output import (
    beside,
    require_replaceable,
    whole_folder,
    write_csv,
    write_large_csv,
)
from fairteach.errors import InputError
from fairteach.fit import fitting
from fairteach.fit.dataset import Job, read_table
from fairteach.fit.direct import Progress
from fairteach.fit.stored import ARRAYS, DOCUMENT, Stored
from fairteach.fit.trial import run_trial
from fairteach.metrics.intervals import Tree

FIRST_FILES = {DOCUMENT, ARRAYS, "heldout.csv", "taught.csv", "report.json", "report.html"}
FILES = FIRST_FILES | {"curve.csv"}
OUTPUTS = [FIRST_FILES, FILES]
"""What each release has written."""


def teach_file(job: Job, out: Path, progress: Progress) -> Tree:
    """Writes `FILES` in `out`, all or none, and gives the content of report.json."""
    if job.path.resolve().is_relative_to(out.resolve()) and job.path.name in FILES:
        raise InputError(f"--out would overwrite {job.path}, which is the input. Choose another.")
    require_replaceable(out, OUTPUTS)
    params = fitting.shipped_params()
    progress(f"Reading {job.path.name}", 0, 1)
    data = read_table(job, params.split)
    if job.reference is not None:
        job = replace(job, reference=reference_among(list(data.group.unique()), job.reference))

    trial = run_trial(job, data, params, progress)
    weighted = trial.taught.training_set()
    report = judge(job, data, trial, weighted.suits)
    html, source = page(job, data, trial, report), data.source
    about = source.groups, source.compared, source.reading, source.label, source.embedder
    stored = Stored(trial.taught.model, *about)
    held_out = trial.rows if source.files is None else trial.rows.assign(file=source.files)
    with whole_folder(out, OUTPUTS) as folder:
        stored.write(folder)
        write_csv(held_out.reset_index(), folder / "heldout.csv", exact=True)
        write_csv(pd.DataFrame(report["curve"], dtype=float), folder / "curve.csv", exact=True)
        write_large_csv(beside(weighted.features, weighted.about), folder / "taught.csv")
        (folder / "report.html").write_text(html, encoding="utf-8")
        (folder / "report.json").write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")
    return report
