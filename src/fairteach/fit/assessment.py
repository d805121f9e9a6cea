"""All that the held-out rows show of a taught model, gathered into one typed result."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np
import pandas as pd

from fairteach.data.columns import MIN_ROWS, Numbers
from fairteach.data.groups import typo_notes
from fairteach.data.selection import misspelt_groups
from fairteach.fit import diagnostics
from fairteach.fit.dataset import Dataset
from fairteach.fit.evidence import BeforeAndAfter, Performance, compare_predictions
from fairteach.fit.fitting import SUITS
from fairteach.fit.flip_evidence import FlipRates, examine_flips
from fairteach.fit.model import Model
from fairteach.fit.options import TeachOptions
from fairteach.fit.settings import STUDENTS
from fairteach.fit.trial import Trial
from fairteach.fit.verdict import Terms, Verdict
from fairteach.flips.probes import examples
from fairteach.metrics.intervals import Interval

SHUFFLED_ROWS = 2000
EXAMPLES_OF_A_GROUP = 2
PERSONAL = r"(?<=\([1-4] rows), \d positive| \(such as [-+\d][^)]*\)"
"""What a warning says of a few people: the labels in a tiny group, or an outlying value."""
Figure = TypeVar("Figure")


@dataclass(frozen=True, kw_only=True)
class TeachingSetup:
    """What was asked for, and how the data was read."""

    file_name: str
    sha256: str | None
    """That of the file or folder. A frame has none."""
    reading_notes: list[str]
    columns: Mapping[str, str]
    """What became of each column. It quotes no cell that few rows have."""
    columns_with_examples: Mapping[str, str]
    """The same with such cells, for the terminal alone."""
    n_training: int
    label: str
    favourable_assumed: bool
    objective_chosen: bool
    """Whether the fit chose the objective, and not the user."""
    group_columns: list[str]
    sees_group: bool
    teacher: str
    student: str
    """In words."""
    embedder: Mapping[str, str] | None
    has_images: bool
    baseline: str | None
    score: str | None
    own_cut_off: bool
    """Whether the user's score was taken as it is, and flagged above 0.5."""
    folds: int | None
    split_by: str | None
    seed: int

    @property
    def before_is_yours(self) -> bool:
        """Whether the model before teaching is the user's own."""
        return bool(self.baseline or self.score)

    @property
    def n_unjudged(self) -> int:
        """The number of rows that were never held out."""
        return 0 if self.folds else self.n_training


@dataclass(frozen=True)
class Reliance:
    """The permutation importance of the user's columns."""

    rows: int
    changed: Mapping[str, float]
    """By column, the share of predictions that change when it is shuffled, the largest first."""


@dataclass(frozen=True)
class WeightsUse:
    """Which learner the weights of taught.csv suit, as a word and in a sentence or two."""

    suit: str
    meaning: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Assessment:
    """The evidence on a taught model. `report.teach.teach_report` puts it into words."""

    setup: TeachingSetup
    comparison: BeforeAndAfter
    withheld: Mapping[str, int]
    """The sizes of the unconstrained groups whose rates would show a few people's labels."""
    warnings: list[str]
    keep_yours: Literal["meets_limits", "no_gain"] | None
    """Why the user's own model is as good a choice, if there is one and it is."""
    curve: pd.DataFrame
    """The `error`, `gap` and `flag_rate` at each `tolerance`, as in curve.csv."""
    cut_offs: list[diagnostics.CutOff]
    calibration: Mapping[str, diagnostics.GroupCalibration]
    reliance: Reliance | None
    """Embedded images and texts have none."""
    flips: FlipRates | str
    """The flip test, or the reason that there is none."""
    weights: WeightsUse
    mix: pd.DataFrame | None
    """Under the teacher `mix`, the `weight` and the `swapped` share of each group and label."""
    examples: pd.DataFrame | None
    """Real rows, so only if the user asked for them. Under `mix`, with their counterfactuals."""

    @property
    def verdict(self) -> Verdict:
        """Whether the taught model keeps its limits."""
        return self.comparison.verdict

    @property
    def before(self) -> Performance:
        """How the model without limits does, or the user's own."""
        return self.comparison.before

    @property
    def after(self) -> Performance:
        """How the taught model does."""
        return self.comparison.after


def assess(options: TeachOptions, data: Dataset, trial: Trial) -> Assessment:
    """Judge a taught model on the rows that were held out from it."""
    fit = trial.taught
    rows = trial.rows
    goal = replace(options.goal, objective=fit.objective)
    terms = Terms(goal, fit.rows.groups, options.label_kind.favourable)
    setup = _setup(options, data, trial)
    flips = examine_flips(data, trial, terms, options.seed)
    comparison = _compare(data, trial, terms, options.reference)
    if goal.max_flips is not None:
        comparison = _with_flip_checks(comparison, flips, goal.max_flips)
    withheld = {
        name: group.count
        for name, group in comparison.by_group.items()
        if not group.constrained and 0 < group.count < MIN_ROWS
    }
    comparison = replace(
        comparison,
        by_group=_without(comparison.by_group, withheld),
        ratios=_without(comparison.ratios, withheld),
    )
    out_of_range = fit.model.out_of_range(data.features.loc[rows.index])
    warnings = [
        *fit.warnings,
        *_held_out_typos(data, trial),
        *[f"Among the held-out rows: {warning}" for warning in out_of_range],
        *comparison.warnings,
    ]
    return Assessment(
        setup=setup,
        comparison=comparison,
        withheld=withheld,
        warnings=[re.sub(PERSONAL, "", warning) for warning in warnings],
        keep_yours=comparison.reason_to_keep() if setup.before_is_yours else None,
        curve=diagnostics.tolerance_curve(rows, trial.at_tolerance, terms),
        cut_offs=diagnostics.cut_offs(rows, terms),
        calibration=_without(diagnostics.calibration(rows, terms), withheld),
        reliance=None if data.inputs.embedded else _reliance(fit.model, data, rows.index),
        flips=flips,
        weights=WeightsUse(fit.suits, SUITS[fit.suits]),
        mix=None if fit.mix is None else _mix(fit.mix, fit.rows.groups),
        examples=_examples(data, trial) if options.examples else None,
    )


def _held_out_typos(data: Dataset, trial: Trial) -> list[str]:
    """Name the misspelt groups that the fit has not named, as its own rows do not show them."""
    named = {typo.written for typo in misspelt_groups(data.group[trial.training]).values()}
    typos = [
        typo
        for group, typo in misspelt_groups(data.group).items()
        if typo.written not in named and group not in trial.taught.rows.groups
    ]
    return typo_notes(typos, "it is not constrained, and sets no gap")


def _without(by_group: Mapping[str, Figure], names: Collection[str]) -> dict[str, Figure]:
    return {name: figure for name, figure in by_group.items() if name not in names}


def _setup(options: TeachOptions, data: Dataset, trial: Trial) -> TeachingSetup:
    uses = data.uses(trial.taught.model.columns, trial.training)

    def described(remarks: dict[str, str]) -> dict[str, str]:
        return {name: f"{uses[name]} {remark}".strip() for name, remark in remarks.items()}

    return TeachingSetup(
        file_name=data.name,
        sha256=data.sha256,
        reading_notes=data.notes,
        columns=described(data.shareable_remarks),
        columns_with_examples=described(data.remarks),
        n_training=int(trial.training.sum()),
        label=data.label_name,
        favourable_assumed=options.favourable is None,
        objective_chosen=options.chooses_objective,
        group_columns=list(data.inputs.groups),
        sees_group=data.sees_group,
        teacher=options.teacher,
        student="a linear rule on your score" if data.score else STUDENTS[options.student],
        embedder=data.embedder,
        has_images=data.files is not None,
        baseline=data.baseline,
        score=data.score,
        own_cut_off=trial.own_cut_off,
        folds=options.folds,
        split_by=options.split_by,
        seed=options.seed,
    )


def _compare(data: Dataset, trial: Trial, terms: Terms, reference: str | None) -> BeforeAndAfter:
    """Compare the predictions, and add the AUC of each model that has a score."""
    base_rate = data.label[trial.training].mean()
    comparison = compare_predictions(trial.rows, terms, base_rate, reference)
    label = trial.rows["label"]
    after = replace(comparison.after, auc=diagnostics.auc(label, trial.rows["score"]))
    before = comparison.before
    if trial.score_before is not None:
        before = replace(before, auc=diagnostics.auc(label, trial.score_before))
    return replace(comparison, before=before, after=after)


def _with_flip_checks(
    comparison: BeforeAndAfter, flips: FlipRates | str, limit: float
) -> BeforeAndAfter:
    """Add the limit on flips to both verdicts. Where there is no test, it stays open."""
    before = after = Interval(np.nan)
    if isinstance(flips, FlipRates):
        after = flips.after.finding
        before = flips.before.finding if flips.before else before
    return replace(
        comparison,
        verdict=comparison.verdict.with_flips(after, limit),
        verdict_before=comparison.verdict_before.with_flips(before, limit),
    )


def _reliance(model: Model, data: Dataset, held_out: pd.Index) -> Reliance:
    rows = np.random.default_rng(0).permutation(held_out)[:SHUFFLED_ROWS]
    sources = _source_columns(model, f"the group ({', '.join(data.inputs.groups)})")
    blocks = {name: np.flatnonzero(np.array(sources) == name) for name in dict.fromkeys(sources)}
    x = model.matrix(data.features.loc[rows], data.group[rows])
    return Reliance(len(x), diagnostics.permutation_importance(model.student.scores, x, blocks))


def _source_columns(model: Model, group_name: str) -> list[str]:
    """Name the user's column behind each of the student's. One may give several."""
    encoder = model.encoder
    names = list(encoder.mean)
    for name, categories in encoder.categories.items():
        names += [name] * len(categories)
    used = model.columns.used
    flags = {how.flag: name for name, how in used.items() if isinstance(how, Numbers)}
    names = [flags.get(name, name) for name in names]
    if encoder.sees_group:
        names += [group_name] * len(encoder.groups)
    return names


def _mix(mix: np.ndarray, groups: tuple[str, ...]) -> pd.DataFrame:
    weight = mix.sum(2)
    on_real_rows = mix.diagonal(axis1=0, axis2=2).T
    index = pd.MultiIndex.from_product([groups, [0, 1]], names=["group", "label"])
    shares = {"weight": weight.ravel(), "swapped": 1 - (on_real_rows / weight).ravel()}
    return pd.DataFrame(shares, index)


def _examples(data: Dataset, trial: Trial) -> pd.DataFrame:
    """Pick rows with their counterfactuals or, where there are none, with their predictions."""
    fit = trial.taught
    if fit.mix is not None:
        return _readable(examples(fit.rows, fit.versions, EXAMPLES_OF_A_GROUP), fit.model)

    rows = trial.rows[trial.rows["group"].isin(fit.rows.groups)]
    rows = rows.assign(unchanged=rows["before"] == rows["prediction"])
    changed_first = rows.sort_values(["group", "unchanged"], kind="stable")
    rows = changed_first.groupby("group").head(EXAMPLES_OF_A_GROUP)
    index = pd.MultiIndex.from_arrays(
        [rows.index, rows["group"], rows["label"], rows["before"], rows["prediction"]],
        names=["Source row", "Group", "Label", "Before", "After"],
    )
    features = data.features.loc[rows.index, list(fit.model.columns.used)]
    return _readable(features, fit.model).set_axis(index)


def _readable(rows: pd.DataFrame, model: Model) -> pd.DataFrame:
    """Write dates and durations as such, and leave missing values empty."""
    rows = rows.copy()
    for name, how in model.columns.used.items():
        if isinstance(how, Numbers) and how.kind != "number":
            rows[name] = rows[name].map(how.shown, na_action="ignore")
    cells = rows.astype(object)
    return cells.where(cells.notna(), "")
