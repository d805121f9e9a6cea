"""The fits of `teach`, and what they predict for the rows that they did not see."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fairteach.errors import InputError
from fairteach.fit.basis import Progress
from fairteach.fit.dataset import Dataset
from fairteach.fit.fitting import Fit, fit_model
from fairteach.fit.model import Model
from fairteach.fit.options import TeachOptions
from fairteach.fit.settings import L2, Goal
from fairteach.fit.students import named_student

TOLERANCES = {
    "direct": (0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 1.0),
    "mix": (0.02, 0.05, 0.1, 0.2, 1.0),  # each costs a whole search
}
FIT_WORK = 4  # on the progress bar, where a further tolerance is 1


@dataclass(frozen=True)
class Trial:
    """A taught model, and the held-out predictions by which it is judged."""

    taught: Fit
    """The fit that is stored: on the rows that are not held out or, with folds, on all."""
    training: np.ndarray
    """Which rows those are."""
    rows: pd.DataFrame
    """The held-out rows: `label`, `group`, `before`, `prediction`, `score` and `probability`."""
    score_before: pd.Series | None
    """On those rows. A baseline alone gives none."""
    at_tolerance: pd.DataFrame
    """Their predictions, with a column for each tolerance."""
    own_cut_off: bool
    """Whether the user's score was taken as it is, and flagged above 0.5."""
    fold: pd.Series
    """The fold of each held-out row, from 1."""
    models: dict[int, dict[str, Model]]
    """By fold, the models that have not seen it: `plain`, `taught`, and any with fewer limits."""
    orders: dict[int, list[str]]
    """By fold, the order of the columns under which a limit on flips was taught."""

    def decide(
        self, names: list[str], features: pd.DataFrame, group: pd.Series
    ) -> dict[str, np.ndarray]:
        """Have these models decide on versions of held-out rows, each under its row's index."""
        fold = self.fold[features.index].to_numpy()
        decisions = {name: np.empty(len(features), int) for name in names}
        for each in np.unique(fold):
            models = self.models[each]
            matrix = models["taught"].matrix(
                features[fold == each].reset_index(drop=True), group[fold == each]
            )
            for name in names:
                scores = models[name].matrix_scores(matrix)
                decisions[name][fold == each] = models[name].kind.decide_scores(scores)
        return decisions


@dataclass
class _Work:
    """Tells a `Progress` how much of the whole trial is done."""

    progress: Progress
    total: int
    done: int = 0
    prefix: str = ""

    def start(self, stage: str, *_: int) -> None:
        self.progress(self.prefix + stage, self.done, self.total)


def run_trial(options: TeachOptions, data: Dataset, progress: Progress) -> Trial:
    """Teach the model, and predict each held-out row by a fit that has not seen it."""
    tolerances = sorted(set(TOLERANCES[options.teacher]) - {options.goal.max_gap})
    n_folds = data.fold.max()
    n_fits = n_folds + 1 if options.folds else 1
    work = _Work(progress, (n_fits + 1) * FIT_WORK + n_folds * len(tolerances))  # 1 for the report

    training = np.full(len(data.fold), True) if options.folds else data.fold == 0
    stored = _fit(options, data, training, work)
    stored.model = stored.model.remembering(data.features, data.group, training)
    goal = replace(options.goal, objective=stored.objective)
    own_cut_off = _has_own_cut_off(goal, data, training)
    parts = []
    curves = []
    models = {}
    orders = {}
    n_unlike = 0
    for fold in range(1, n_folds + 1):
        held_out = data.fold == fold
        fit = _fit_without(fold, options, data, work) if options.folds else stored
        if fit.objective != stored.objective:
            n_unlike += 1
        models[fold] = {"plain": fit.plain, **fit.with_fewer_limits(), "taught": fit.model}
        orders[fold] = fit.order
        matrix = fit.model.matrix(data.features[held_out], data.group[held_out])
        rows = _predictions(data, held_out, fit, matrix, own_cut_off)
        parts.append(rows.assign(fold=fold) if options.folds else rows)
        curves.append(_at_tolerances(fit, matrix, tolerances, work).set_axis(rows.index))
    if n_unlike:
        stored.warnings.append(
            f"In {n_unlike} of {n_folds} folds, the training rows called for another objective "
            f"than the stored model's. Give --objective {stored.objective} to judge that one alone."
        )
    progress("Writing the report", work.done, work.total)

    rows = pd.concat(parts).sort_index()
    at_tolerance = pd.concat(curves).sort_index()
    at_tolerance[options.goal.max_gap] = rows["prediction"]
    score_before = rows.pop("score_before") if "score_before" in rows else None
    folds = pd.Series(data.fold, data.label.index)[rows.index]
    return Trial(
        stored, training, rows, score_before, at_tolerance, own_cut_off, folds, models, orders
    )


def _fit(options: TeachOptions, data: Dataset, training: np.ndarray, work: _Work) -> Fit:
    work.start(f"Teaching on {training.sum():,} rows")
    fit = fit_model(
        data.features[training],
        data.label[training],
        data.group[training],
        options.goal,
        student=named_student(options.student, L2, options.seed),
        sees_group=data.sees_group,
        min_group=options.min_group,
        seed=options.seed,
        teacher=options.teacher,
        score=data.score,
        kinds=data.kinds,
        label_kind=options.label_kind,
        chooses_objective=options.chooses_objective,
        fixed=data.fixed,
        progress=work.start,
    )
    fit.model = replace(fit.model.knowing(data.group), inputs=data.inputs, label=data.label_name)
    work.done += FIT_WORK
    return fit


def _fit_without(fold: int, options: TeachOptions, data: Dataset, work: _Work) -> Fit:
    work.prefix = f"Fold {fold} of {options.folds}: "
    try:
        return _fit(options, data, data.fold != fold, work)
    except InputError as error:
        raise InputError(f"Without the rows of fold {fold}: {error}") from error


def _has_own_cut_off(goal: Goal, data: Dataset, training: np.ndarray) -> bool:
    """Say whether the user's score is a probability of label 1, with a goal that suits 0.5."""
    if not data.score or data.deployed is not None:
        return False
    if goal.objective != "error" or goal.flag_rate or goal.cost_ratio:
        return False
    score = data.features[data.score][training]
    is_probability = 0 <= score.min() <= 0.5 < score.max() <= 1
    return bool(is_probability and score.corr(data.label[training]) > 0)


def _predictions(
    data: Dataset, held_out: np.ndarray, fit: Fit, matrix: np.ndarray, own_cut_off: bool
) -> pd.DataFrame:
    decide = fit.model.kind.decide_scores
    score = fit.model.matrix_scores(matrix)
    if own_cut_off:
        score_before = data.features[data.score][held_out].to_numpy()
    else:
        score_before = fit.plain.matrix_scores(matrix)
    rows = pd.DataFrame(
        {
            "label": data.label[held_out],
            "group": data.group[held_out],
            "before": decide(score_before) if data.deployed is None else data.deployed[held_out],
            "prediction": decide(score),
            "score": score,
            "probability": fit.model.probability(score),
        }
    )
    if data.deployed is None or data.score:
        rows["score_before"] = score_before
    return rows


def _at_tolerances(
    fit: Fit, matrix: np.ndarray, tolerances: list[float], work: _Work
) -> pd.DataFrame:
    predictions = {}
    for tolerance in tolerances:
        work.start(f"Teaching at the tolerance {tolerance:g}")
        model = fit.at(tolerance)
        predictions[tolerance] = model.kind.decide_scores(model.matrix_scores(matrix))
        work.done += 1
    return pd.DataFrame(predictions)
