"""A trial judged: the content of report.json, and the page that shows it."""

from functools import partial

import numpy as np
import pandas as pd

from fairteach.data.columns import Numbers
from fairteach.fit import diagnostics as ranking
from fairteach.fit.dataset import Dataset
from fairteach.fit.diagnostics import own_flips
from fairteach.fit.evidence import weigh
from fairteach.fit.fitting import SUITS
from fairteach.fit.model import Model
from fairteach.fit.options import TeachOptions
from fairteach.fit.settings import STUDENTS
from fairteach.fit.trial import Trial
from fairteach.fit.verdict import Terms, reason_to_keep
from fairteach.metrics.intervals import Tree, defined
from fairteach.report import teach as taught_page
from fairteach.report import teach_tables as taught_tables
from fairteach.report.render import Captioned

SHUFFLED_ROWS = 2000
EXAMPLES = 2  # of each group


def judge(job: TeachOptions, data: Dataset, trial: Trial) -> Tree:
    taught, rows = trial.taught, trial.rows
    terms = Terms(job.goal, taught.rows.groups, job.label_kind.favourable)
    base_rate = data.label[trial.training].mean()
    report = weigh(
        rows, terms.constrained, job.goal, base_rate, job.label_kind.favourable, job.reference
    )
    for side, score in {"before": trial.score_before, "after": rows["score"]}.items():
        report[side]["auc"] = None if score is None else ranking.auc(rows["label"], score)
    unusual = taught.model.out_of_range(data.features.loc[rows.index])
    unusual = [f"Among the held-out rows: {line}" for line in unusual]
    curve = ranking.curve(rows, trial.at_tolerance, terms).to_dict("records")
    return report | {
        "keep_yours": reason_to_keep(report) if data.score or data.baseline else None,
        "warnings": [*taught.warnings, *unusual, *report["warnings"]],
        "curve": [{name: defined(value) for name, value in line.items()} for line in curve],
        "cut_offs": ranking.cut_offs(rows, terms),
        "calibration": ranking.calibration(rows, terms),
        "reliance": None if data.inputs.embedded else _reliance(taught.model, data, rows.index),
        "flips": own_flips(job, data, trial),
        "weights": {"suit": taught.suits, "meaning": SUITS[taught.suits]},
        **_method(job, data, trial),
    }


def page(job: TeachOptions, data: Dataset, trial: Trial, report: Tree) -> str:
    mix = None if trial.taught.mix is None else _mix(trial.taught.mix, trial.taught.rows.groups)
    return taught_page.html(report, mix, _examples(data, trial, report) if job.examples else None)


def _method(job: TeachOptions, data: Dataset, trial: Trial) -> Tree:
    """What was asked for, and how each column was read."""
    return {
        "file": {"name": data.name, "sha256": data.sha256, "notes": data.notes},
        "rows": {"training": int(trial.training.sum()), "held_out": len(trial.rows)},
        "label": data.label_name,
        "favourable_assumed": job.favourable is None,
        "group": data.inputs.groups,
        "sees_group": data.sees_group,
        "teacher": job.teacher,
        "embedder": data.embedder,
        "student": "a linear rule on your score" if data.score else STUDENTS[job.student],
        "baseline": data.baseline,
        "score": data.score,
        "own_cut_off": trial.own_cut_off,
        "folds": job.folds,
        "split_by": job.split_by,
        "seed": job.seed,
        "columns": data.describe(trial.taught.model.columns, trial.training),
    }


def _reliance(model: Model, data: Dataset, held_out: pd.Index) -> Tree:
    """By the user's columns. Each may be several of the student's, and so may the group."""
    chosen = np.random.default_rng(0).permutation(held_out)[:SHUFFLED_ROWS]
    encoder, used = model.encoder, model.columns.used
    flags = {how.flag: name for name, how in used.items() if isinstance(how, Numbers)}
    owners = [*encoder.mean, *(name for name, known in encoder.categories.items() for _ in known)]
    owners = [flags.get(name, name) for name in owners]
    if encoder.sees_group:
        owners += [f"the group ({', '.join(data.inputs.groups)})"] * len(encoder.groups)
    blocks = {name: np.flatnonzero(np.array(owners) == name) for name in dict.fromkeys(owners)}
    x = model.matrix(data.features.loc[chosen], data.group[chosen])
    return {"rows": len(x), "changed": ranking.reliance(model.student.scores, x, blocks)}


def _mix(mix: np.ndarray, groups: tuple[str, ...]) -> Captioned:
    weight, real = mix.sum(2), mix.diagonal(axis1=0, axis2=2).T
    index = pd.MultiIndex.from_product([groups, [0, 1]], names=["group", "label"])
    shares = {"weight": weight.ravel(), "swapped": 1 - (real / weight).ravel()}
    return taught_tables.mix(pd.DataFrame(shares, index))


def _examples(data: Dataset, trial: Trial, report: Tree) -> Captioned:
    """Rows with their counterfactuals or, where there are none, with their predictions."""
    taught, readable = trial.taught, partial(_with_dates, trial.taught.model)
    if taught.versions:
        from fairteach.gft.generator.table_quality import examples  # a second to import

        return taught_tables.examples(readable(examples(taught.rows, taught.versions, EXAMPLES)))
    rows = trial.rows[trial.rows["group"].isin(taught.rows.groups)]
    rows = rows.assign(same=rows["before"] == rows["prediction"])
    rows = rows.sort_values(["group", "same"], kind="stable").groupby("group").head(EXAMPLES)
    index = pd.MultiIndex.from_arrays(
        [rows.index, *(rows[name] for name in ("group", "label", "before", "prediction"))],
        names=["Source row", "Group", "Label", "Before", "After"],
    )
    features = data.features.loc[rows.index, list(taught.model.columns.used)]
    return taught_tables.changed_rows(readable(features).set_axis(index), report)


def _with_dates(model: Model, rows: pd.DataFrame) -> pd.DataFrame:
    for name, how in model.columns.used.items():
        if isinstance(how, Numbers) and how.kind != "number":
            rows[name] = rows[name].map(how.shown, na_action="ignore")
    return rows.astype(object).fillna("")
