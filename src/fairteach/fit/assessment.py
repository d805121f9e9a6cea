"""All that the held-out rows show of a taught model, gathered into one typed result."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np
import pandas as pd

from fairteach.data.columns import MIN_ROWS, Numbers
from fairteach.data.groups import typo_notes
from fairteach.data.selection import misspelt_groups
from fairteach.data.vectors import vectors_among
from fairteach.fit import diagnostics
from fairteach.fit.dataset import Dataset, HeldOut
from fairteach.fit.drift import find_drift
from fairteach.fit.evidence import BeforeAndAfter, compare_predictions
from fairteach.fit.fitting import SUITS, Fit
from fairteach.fit.flip_evidence import FlipRates, examine_flips
from fairteach.fit.model import Model
from fairteach.fit.options import TeachOptions
from fairteach.fit.performance import Performance
from fairteach.fit.settings import STUDENTS
from fairteach.fit.terms import sampling_of
from fairteach.fit.trial import Trial, training_tally
from fairteach.fit.verdict import Verdict
from fairteach.flips.probes import examples
from fairteach.metrics.intervals import Interval
from fairteach.metrics.labels import TwoClasses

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
    doubts: list[str]
    """What the user should check of the reading, likewise."""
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
    held_out: HeldOut
    folds: int | None
    """The number that the model was cross-fitted in."""
    test: str | None
    """The name of the table that it was judged on."""
    time: str | None
    """The column whose latest rows it was judged on."""
    n_units: int | None
    """If some rows are repeated, the number of people or distinct rows."""
    identifiers: Sequence[str]
    copied: Sequence[str]
    """As in `Repeats`."""
    split_by: str | None
    seed: int

    @property
    def before_is_yours(self) -> bool:
        """Whether the model before teaching is the user's own."""
        return bool(self.baseline or self.score)

    @property
    def n_unjudged(self) -> int:
        """The number of rows that only trained, and that folds would judge on."""
        return self.n_training if self.held_out == "quarter" else 0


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
    min_change: float
    """How far a number must move to count as changed, in the flips and in `reliance`."""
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


def assess(options: TeachOptions, trial: Trial) -> Assessment:
    """Judge a taught model on the rows that were held out from it."""
    data = trial.data
    fit = trial.taught
    rows = trial.rows
    terms = trial.terms
    setup = _setup(options, data, trial)
    flips = examine_flips(data, trial, terms, options.seed)
    comparison = _with_reachable(_compare(trial, options.reference), trial)
    comparison = _with_drift(comparison, trial)
    if terms.goal.max_flips is not None:
        comparison = _with_flip_checks(comparison, flips, terms.goal.max_flips)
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
    cut_offs = [
        replace(each, gap=comparison.after.gap) if each.taught else each  # the verdict's bound
        for each in (diagnostics.cut_offs(rows, terms) if terms.is_binary else [])
    ]
    return Assessment(
        setup=setup,
        comparison=comparison,
        withheld=withheld,
        warnings=[re.sub(PERSONAL, "", warning) for warning in warnings],
        keep_yours=comparison.reason_to_keep() if setup.before_is_yours else None,
        curve=diagnostics.tolerance_curve(rows, trial.at_tolerance, terms),
        cut_offs=cut_offs,
        calibration=_without(diagnostics.calibration(rows, terms), withheld)
        if terms.is_binary
        else {},
        reliance=None if data.inputs.embedded else _reliance(trial),
        flips=flips,
        min_change=trial.changes.min_change,
        weights=WeightsUse(fit.suits, SUITS[fit.suits]),
        mix=None if fit.mix is None else _mix(fit.mix, fit.rows.groups),
        examples=_examples(data, trial) if options.examples else None,
    )


def _held_out_typos(data: Dataset, trial: Trial) -> list[str]:
    """Name the misspelt groups that the fit has not named, as its own rows do not show them."""
    named = {typo.written for typo in misspelt_groups(data.group[data.training]).values()}
    typos = [
        typo
        for group, typo in misspelt_groups(data.group).items()
        if typo.written not in named and group not in trial.taught.rows.groups
    ]
    return typo_notes(typos, "it is not constrained, and sets no gap")


def _without(by_group: Mapping[str, Figure], names: Collection[str]) -> dict[str, Figure]:
    return {name: figure for name, figure in by_group.items() if name not in names}


def _setup(options: TeachOptions, data: Dataset, trial: Trial) -> TeachingSetup:
    columns = trial.taught.model.columns
    uses = data.uses(columns, data.training)
    in_vector = vectors_among(data.features.select_dtypes(float).columns)
    widths = Counter(in_vector.values())

    def described(remarks: dict[str, str]) -> dict[str, str]:
        lines = {}
        for name, remark in remarks.items():
            if name in in_vector:
                lines[in_vector[name]] = f"A vector of {widths[in_vector[name]]:,} numbers."
            else:
                lines[name] = f"{uses[name]} {remark}".strip()
        return lines

    student = STUDENTS[options.student]
    if data.label_kind.task == "regression":
        student = student.replace("logistic", "linear")
    return TeachingSetup(
        file_name=data.name,
        sha256=data.sha256,
        reading_notes=data.notes,
        columns=described(data.shareable_remarks),
        columns_with_examples=described(data.remarks),
        doubts=data.doubts,
        n_training=int(data.training.sum()),
        label=data.label_name,
        favourable_assumed=options.favourable is None,
        objective_chosen=options.chooses_objective,
        group_columns=list(data.inputs.groups),
        sees_group=data.sees_group,
        teacher=options.teacher,
        student="a linear rule on your score" if data.score else student,
        embedder=data.embedder,
        has_images=data.files is not None,
        baseline=data.baseline,
        score=data.score,
        own_cut_off=trial.own_cut_off,
        held_out=data.held_out,
        folds=int(data.fold.max()) if data.held_out == "folds" else None,
        test=data.test.name if data.test else None,
        time=options.time,
        n_units=None if data.sampling.unit is None else data.repeats.n_units,
        identifiers=data.repeats.identifiers,
        copied=data.repeats.copied,
        split_by=options.split_by or next(iter(data.repeats.identifiers), None),
        seed=options.seed,
    )


def _compare(trial: Trial, reference: str | None) -> BeforeAndAfter:
    """Compare the predictions, and add the AUC of each model that has a score."""
    data = trial.data
    rows = trial.rows
    label = data.label[data.training].to_numpy()
    if isinstance(data.label_kind, TwoClasses):
        guess: float = int(label.mean() * (trial.terms.goal.cost_ratio or 1) > 1 - label.mean())
    else:
        guess = data.label_kind.best_guess(label)
    own = training_tally(trial.taught) if data.held_out == "folds" else None
    comparison = compare_predictions(rows, trial.terms, guess, reference, own)

    def with_auc(model: Performance, score: pd.Series | None) -> Performance:
        if score is None:
            return model
        return replace(model, auc=diagnostics.auc(rows["label"], score, sampling_of(rows)))

    before = with_auc(comparison.before, trial.score_before)
    return replace(comparison, before=before, after=with_auc(comparison.after, rows.get("score")))


def _with_reachable(comparison: BeforeAndAfter, trial: Trial) -> BeforeAndAfter:
    """Where the tolerance is not met, name one that was taught too, and that the rows do show."""
    verdict = comparison.verdict
    if verdict.gap.outcome == "met":
        return comparison
    terms = trial.terms

    def is_shown(tolerance: float) -> bool:
        if not terms.gap(terms.tally(trial.rows, trial.at_tolerance[tolerance])).high <= tolerance:
            return False
        is_cross_fitted = trial.data.held_out == "folds"
        return (
            not is_cross_fitted
            or terms.gap(training_tally(trial.taught, tolerance)).high <= tolerance
        )

    looser = sorted(
        each for each in trial.at_tolerance.columns if terms.goal.max_gap < float(each) < 1
    )
    shown = next(filter(is_shown, map(float, looser)), None)
    gap = replace(verdict.gap, reachable=shown or verdict.gap.reachable)
    return replace(comparison, verdict=replace(verdict, gap=gap))


def _with_drift(comparison: BeforeAndAfter, trial: Trial) -> BeforeAndAfter:
    """Test both models for a drift, if the rows have times."""
    time = trial.data.time
    if time is None:
        return comparison

    def tested(verdict: Verdict, column: str) -> Verdict:
        rows = trial.rows.assign(prediction=trial.rows[column])
        drift = find_drift(rows, time, trial.terms, dated=trial.data.is_dated)
        return verdict.with_drift(drift) if drift else verdict

    verdict = tested(comparison.verdict, "prediction")
    before = tested(comparison.verdict_before, "before")
    return replace(
        comparison,
        verdict=verdict,
        verdict_before=before,
        after=replace(comparison.after, gap=verdict.gap.measured),
        before=replace(comparison.before, gap=before.gap.measured),
    )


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


def _reliance(trial: Trial) -> Reliance:
    data = trial.data
    model = trial.taught.model
    rows = np.random.default_rng(0).permutation(trial.rows.index)[:SHUFFLED_ROWS]
    sources = _source_columns(model, f"the group ({', '.join(data.inputs.groups)})")
    in_vector = vectors_among(dict.fromkeys(sources))
    sources = [in_vector.get(name, name) for name in sources]
    blocks = {name: np.flatnonzero(np.array(sources) == name) for name in dict.fromkeys(sources)}
    x = model.matrix(data.features.loc[rows], data.group[rows])

    def predict(shuffled: np.ndarray) -> np.ndarray:
        return model.kind.decide_scores(model.student.scores(shuffled))

    changed = diagnostics.permutation_importance(predict, x, blocks, trial.changes.min_change)
    return Reliance(len(x), changed)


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
    if isinstance(fit, Fit) and fit.mix is not None:
        return _readable(examples(fit.rows, fit.versions, EXAMPLES_OF_A_GROUP), fit.model)

    rows = trial.named_rows[trial.rows["group"].isin(fit.rows.groups)]
    rows = rows.assign(unchanged=rows["before"] == rows["prediction"])
    changed_first = rows.sort_values(["group", "unchanged"], kind="stable")
    rows = changed_first.groupby("group").head(EXAMPLES_OF_A_GROUP)
    index = pd.MultiIndex.from_arrays(
        [
            data.in_own_file(rows.index),
            *(rows[name] for name in ["group", "label", "before", "prediction"]),
        ],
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
