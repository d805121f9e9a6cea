"""The fits of `fairteach teach`, and what they predict for the rows that they did not see."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairteach.errors import InputError
from fairteach.fit import fitting
from fairteach.fit.dataset import Dataset, Job
from fairteach.fit.direct import Progress
from fairteach.fit.fitting import Taught
from fairteach.fit.model import Model
from fairteach.gft.mix.refitting import named_student
from fairteach.pipeline.config.schema import Params

TOLERANCES = {
    "direct": (0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 1.0),
    "mix": (0.02, 0.05, 0.1, 0.2, 1.0),  # each costs a whole search
}
FIT = 4  # the work of a fit, where a further tolerance is 1


@dataclass(frozen=True)
class Trial:
    taught: Taught
    """The fit that is stored: on the rows that are not held out or, with folds, on all."""
    training: np.ndarray
    """Which rows those are."""
    rows: pd.DataFrame
    """heldout.csv."""
    score_before: pd.Series | None
    """On those rows. --baseline alone gives none."""
    at_tolerance: pd.DataFrame
    """Their predictions, with a column for each tolerance."""
    own_cut_off: bool
    """Whether the user's score was taken as it is, and flagged above 0.5."""


def run_trial(job: Job, data: Dataset, params: Params, progress: Progress) -> Trial:
    others = sorted(set(TOLERANCES[job.teacher]) - {job.goal.max_gap})
    each, parts = FIT + len(others), []
    total = each * data.fold.max() + (2 * FIT if job.folds else FIT)  # the report is like a fit

    def fit(training: np.ndarray, done: int, lead: str) -> Taught:
        progress(f"{lead}Teaching on {training.sum():,} rows", done, total)
        taught = fitting.fit_model(
            data.features[training],
            data.label[training],
            data.group[training],
            job.goal,
            params,
            student=named_student(job.student, params.logistic.l2, job.seed),
            sees_group=not job.layout.hide_group,
            min_group=job.layout.min_group,
            seed=job.seed,
            teacher=job.teacher,
            score=data.score,
            kinds=data.kinds,
            favourable=job.good_label,
            progress=lambda stage, *_: progress(lead + stage, done, total),
        )
        return replace(taught, model=taught.model.knowing(data.group))

    training = np.full(len(data.fold), True) if job.folds else data.fold == 0
    stored, done = fit(training, 0, ""), FIT
    own_cut_off = _has_own_cut_off(job, data, training)
    for fold in range(1, data.fold.max() + 1):
        held, taught, lead = data.fold == fold, stored, ""
        if job.folds:
            try:
                taught = fit(~held, done, lead := f"Fold {fold} of {job.folds}: ")
            except InputError as error:
                raise InputError(f"Without the rows of fold {fold}: {error}") from error
            done += FIT
        x = taught.model.matrix(data.features[held], data.group[held])
        rows = _held_out(data, held, taught, x, own_cut_off)
        for tolerance in others:
            progress(f"{lead}Teaching at the tolerance {tolerance:g}", done, total)
            rows[tolerance], done = scores_of(taught.at(tolerance), x) > 0.5, done + 1
        parts.append(rows.assign(fold=fold) if job.folds else rows)
    progress("Writing the report", done, total)

    rows = pd.concat(parts).sort_index()
    at_tolerance = rows[others].astype(int)
    at_tolerance[job.goal.max_gap] = rows["prediction"]
    score_before = rows.pop("score_before") if "score_before" in rows else None
    rows = rows.drop(columns=others).rename(columns=str)
    return Trial(stored, training, rows, score_before, at_tolerance, own_cut_off)


def scores_of(model: Model, x: np.ndarray) -> np.ndarray:
    """`Model.scores`, of rows that are encoded already. All models of a fit encode alike."""
    scores = model.student.scores(x)
    return scores if model.favourable else 1 - scores


def _has_own_cut_off(job: Job, data: Dataset, training: np.ndarray) -> bool:
    """A probability of label 1 has, unless the goal calls for another than 0.5."""
    goal = job.goal
    if not data.score or data.deployed is not None:
        return False
    if goal.objective != "error" or goal.flag_rate or goal.cost_ratio:
        return False
    score, label = data.features[data.score][training], data.label[training]
    return bool(0 <= score.min() <= 0.5 < score.max() <= 1 and score.corr(label) > 0)


def _held_out(
    data: Dataset, held: np.ndarray, taught: Taught, x: np.ndarray, own_cut_off: bool
) -> pd.DataFrame:
    score = scores_of(taught.model, x)
    plain = data.features[data.score][held] if own_cut_off else scores_of(taught.plain, x)
    rows = pd.DataFrame(
        {
            "label": data.label[held],
            "group": data.group[held],
            "before": (plain > 0.5).astype(int) if data.deployed is None else data.deployed[held],
            "prediction": (score > 0.5).astype(int),
            "score": score,
            "probability": taught.model.probability(score),
        }
    )
    return rows.assign(score_before=plain) if data.deployed is None or data.score else rows
