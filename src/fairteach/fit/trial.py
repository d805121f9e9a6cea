"""The fits of `teach`, and what they predict for the rows that they did not see."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairteach.errors import InputError
from fairteach.fit.basis import FEWER_FOLDS, FOLDS, MANY_VALUES, Progress
from fairteach.fit.constraints import SAFETY_MARGIN
from fairteach.fit.dataset import Dataset, read_dataset
from fairteach.fit.dual_fitting import DualFit
from fairteach.fit.fitting import Fit, fit_model
from fairteach.fit.model import Model
from fairteach.fit.options import TeachOptions
from fairteach.fit.settings import L2, Goal
from fairteach.fit.students import named_student
from fairteach.fit.terms import Tallies, Tally, Terms
from fairteach.fit.unsplit import UnsplitData
from fairteach.fit.verdict import reach_verdict
from fairteach.flips.changes import Changes
from fairteach.metrics.labels import TwoClasses

TOLERANCES = {
    "direct": (0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 1.0),
    "mix": (0.02, 0.05, 0.1, 0.2, 1.0),  # each costs a whole search
    "dual": (0.02, 0.05, 0.1, 0.2, 1.0),  # of many classes and numbers, likewise
}
FIT_WORK = 4  # on the progress bar, where a further tolerance is 1
SURE_ON = 0.09
"""If the training rows' rates would settle the verdict on this share of those rows, then a third as
many new rows settle it nine times in ten."""


@dataclass(frozen=True)
class Trial:
    """A taught model, and the held-out predictions by which it is judged."""

    data: Dataset
    terms: Terms
    taught: Fit | DualFit
    """The fit that is stored: on the rows that are not held out or, with folds, on all."""
    rows: pd.DataFrame
    """The held-out rows: `label`, `group`, `before`, and `prediction`.

    Two classes have `score` and `probability` too. With folds they have a `fold`, and where some
    are repeated a `unit`.
    """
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

    @property
    def named_rows(self) -> pd.DataFrame:
        """The held-out rows, with the user's names for many classes."""
        columns = ("label", "before", "prediction")
        named = {name: self.terms.kind.named(self.rows[name].to_numpy()) for name in columns}
        return self.rows.assign(**named)

    @property
    def changes(self) -> Changes:
        """What counts as a change in a prediction, for every model."""
        return Changes.of(self.terms.kind.task, self.rows["before"].to_numpy())

    def decide(
        self, names: list[str], features: pd.DataFrame, group: pd.Series
    ) -> dict[str, np.ndarray]:
        """Have these models decide on versions of held-out rows, each under its row's index."""
        fold = self.fold[features.index].to_numpy()
        decisions = {name: np.empty(len(features), self.rows["prediction"].dtype) for name in names}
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

    @classmethod
    def on(cls, data: Dataset, options: TeachOptions, progress: Progress) -> "_Work":
        n_folds = int(data.fold.max())
        n_fits = n_folds + 1 if data.held_out == "folds" else 1
        n_searches = n_folds * len(_other_tolerances(options, data))
        return cls(progress, (n_fits + 1) * FIT_WORK + n_searches)  # the report is as one fit

    def start(self, stage: str, *_: int) -> None:
        self.progress(self.prefix + stage, self.done, self.total)


def run_trial(options: TeachOptions, unsplit: UnsplitData, progress: Progress) -> Trial:
    """Teach the model, and predict each held-out row by a fit that has not seen it.

    Unless the user says how, a quarter of the rows is held out if the others show that it will
    settle the verdict, or if cross-fitting fails.
    """

    def taught(n_folds: int) -> tuple[Dataset, Fit | DualFit, _Work]:
        data = read_dataset(unsplit, options, n_folds)
        work = _Work.on(data, options, progress)
        return data, _fit(options, data, data.training, work), work

    if not options.chooses_split:
        return _judged(options, *taught(options.folds or 1))
    if options.max_flips is None:
        with suppress(InputError):  # three quarters may be too few
            data, fit, work = taught(1)
            if _settles(fit, _terms(options, data, fit)):
                return _judged(options, data, fit, work)
            del data, fit
    n_folds = FOLDS if unsplit.n_cells <= MANY_VALUES else FEWER_FOLDS
    try:
        return _judged(options, *taught(min(n_folds, unsplit.repeats.n_units)))
    except InputError as error:
        with suppress(InputError):
            return _judged(options, *taught(1))
        raise error


def _terms(options: TeachOptions, data: Dataset, fit: Fit | DualFit) -> Terms:
    goal = replace(options.goal, objective=fit.objective)
    return Terms(goal, fit.rows.groups, data.label_kind, data.label_words)


def training_tally(fit: Fit | DualFit, max_gap: float | None = None) -> Tally | Tallies:
    """Count a fit's predictions on its training rows, at its own tolerance or at another."""
    if isinstance(fit, DualFit):
        return fit.tally(max_gap)
    tally = Tally(fit.counts if max_gap is None else fit.counts_at(max_gap), fit.design_effects)
    return tally if fit.model.two_classes.favourable else tally.flipped()


def _settles(fit: Fit | DualFit, terms: Terms) -> bool:
    return reach_verdict(training_tally(fit).scaled(SURE_ON), terms).outcome != "cannot_tell"


def _other_tolerances(options: TeachOptions, data: Dataset) -> list[float]:
    teacher = options.teacher if data.label_kind.task == "binary" else "dual"
    return sorted(set(TOLERANCES[teacher]) - {options.goal.max_gap})


def _judged(options: TeachOptions, data: Dataset, stored: Fit | DualFit, work: _Work) -> Trial:
    terms = _terms(options, data, stored)
    own_cut_off = _has_own_cut_off(terms.goal, data, data.training)
    parts = []
    curves = []
    models = {}
    orders = {}
    for fold in range(1, data.fold.max() + 1):
        held_out = data.fold == fold
        fit = stored
        if data.held_out == "folds":
            fit = _fit_without(fold, options, data, stored, work)
        before = fit.plain if data.score else fit.unlimited()
        models[fold] = {"plain": before, **fit.with_fewer_limits(), "taught": fit.model}
        orders[fold] = list(fit.order)
        matrix = fit.model.matrix(data.features[held_out], data.group[held_out])
        rows = _predictions(data, held_out, before, fit.model, matrix, own_cut_off)
        parts.append(rows.assign(fold=fold) if data.held_out == "folds" else rows)
        curve = _at_tolerances(fit, matrix, _other_tolerances(options, data), work)
        curves.append(curve.set_axis(rows.index))
    work.progress("Writing the report", work.done, work.total)

    rows = pd.concat(parts).sort_index()
    if data.sampling.unit is not None:
        rows["unit"] = data.repeats.unit[data.fold > 0]
    at_tolerance = pd.concat(curves).sort_index()
    at_tolerance[options.goal.max_gap] = rows["prediction"]
    score_before = rows.pop("score_before") if "score_before" in rows else None
    folds = pd.Series(data.fold, data.label.index)[rows.index]
    source = data.take(data.training) if data.test else data
    unseen = rows["prediction"].to_numpy() if data.held_out == "folds" else None
    stored.model = stored.model.remembering(source.features, source.group, source.training, unseen)
    return Trial(
        data, terms, stored, rows, score_before, at_tolerance, own_cut_off, folds, models, orders
    )


def _fit(
    options: TeachOptions, data: Dataset, training: np.ndarray, work: _Work, **settings: Any
) -> Fit | DualFit:
    work.start(f"Teaching on {training.sum():,} rows")
    rows = (data.features[training], data.label[training], data.group[training])
    settings |= {
        "student": named_student(options.student, L2, options.seed, data.label_kind.task),
        "sees_group": data.sees_group,
        "min_group": options.min_group,
        "kinds": data.kinds,
        "label_kind": data.label_kind,
        "sampling": data.sampling.take(training),
    }
    fit: Fit | DualFit
    if isinstance(data.label_kind, TwoClasses):
        fit = fit_model(
            *rows,
            options.goal,
            seed=options.seed,
            teacher=options.teacher,
            score=data.score,
            chooses_objective=options.chooses_objective,
            fixed=data.fixed,
            progress=work.start,
            **settings,
        )
    else:
        fit = DualFit(*rows, options.goal, **settings)
    fit.model = replace(fit.model.knowing(data.group), inputs=data.inputs, label=data.label_name)
    work.done += FIT_WORK
    return fit


def _fit_without(
    fold: int, options: TeachOptions, data: Dataset, stored: Fit | DualFit, work: _Work
) -> Fit | DualFit:
    """Teach a stand-in for the stored model: for its groups and objective, and at its aim.

    Fewer rows have larger standard errors, so the same aim is fewer of them under the tolerance.
    """
    work.prefix = f"Fold {fold} of {data.fold.max()}: "
    training = data.fold != fold
    alike = options.model_copy(update={"objective": stored.objective, "min_group": 1})
    margin = SAFETY_MARGIN * np.sqrt(training.mean())
    try:
        return _fit(alike, data, training, work, groups=stored.rows.groups, safety_margin=margin)
    except InputError as error:
        raise InputError(f"Without the rows of fold {fold}: {error}") from error


def _has_own_cut_off(goal: Goal, data: Dataset, training: np.ndarray) -> bool:
    """Say whether the user's score is a number's prediction, or a probability that suits 0.5."""
    if not data.score or data.deployed is not None:
        return False
    if data.label_kind.task == "regression":
        return True
    if goal.objective != "error" or goal.flag_rate or goal.cost_ratio:
        return False
    score = data.features[data.score][training]
    is_probability = 0 <= score.min() <= 0.5 < score.max() <= 1
    return bool(is_probability and score.corr(data.label[training]) > 0)


def _predictions(
    data: Dataset,
    held_out: np.ndarray,
    before: Model,
    taught: Model,
    matrix: np.ndarray,
    own_cut_off: bool,
) -> pd.DataFrame:
    decide = taught.kind.decide_scores
    score = taught.matrix_scores(matrix)
    if own_cut_off:
        score_before = data.features[data.score][held_out].to_numpy()
    else:
        score_before = before.matrix_scores(matrix)
    rows = pd.DataFrame(
        {
            "label": data.label[held_out],
            "group": data.group[held_out],
            "before": decide(score_before) if data.deployed is None else data.deployed[held_out],
            "prediction": decide(score),
        }
    )
    if not isinstance(taught.kind, TwoClasses):
        return rows
    rows = rows.assign(score=score, probability=taught.probability(score))
    if data.deployed is None or data.score:
        rows["score_before"] = score_before
    return rows


def _at_tolerances(
    fit: Fit | DualFit, matrix: np.ndarray, tolerances: list[float], work: _Work
) -> pd.DataFrame:
    predictions = {}
    for tolerance in tolerances:
        work.start(f"Teaching at the tolerance {tolerance:g}")
        model = fit.at(tolerance)
        predictions[tolerance] = model.kind.decide_scores(model.matrix_scores(matrix))
        work.done += 1
    return pd.DataFrame(predictions)
