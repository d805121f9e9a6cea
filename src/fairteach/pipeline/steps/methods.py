"""The steps that fit a method and predict at once: those under `methods:`, and the frontier's."""

import sys
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from fairteach.baselines import plugins
from fairteach.baselines.plugins import MethodRows, MethodSettings, Point
from fairteach.data.columns import FeatureEncoder
from fairteach.data.files import read_file
from fairteach.data.selection import complete, label_of
from fairteach.data.settings import Dialect
from fairteach.data.table import Table
from fairteach.errors import InputError
from fairteach.fit.settings import FrontierStudent, Goal, make_classifier, parse_student
from fairteach.fit.students import named_student
from fairteach.flips.result import flip_shares
from fairteach.gft.mix.refitting import MixSearch
from fairteach.gft.settings import RefitSettings, SearchSettings
from fairteach.gft.stored import read_encoded_versions, read_versions
from fairteach.metrics.criteria import Criterion, Objective
from fairteach.pipeline.evaluation.scores import Runs, write_runs
from fairteach.pipeline.runtime.versioning import SOURCES, require_dvc_can_see, watch_sources

FLAGS = ["random", "needs_group"]
MAX_SUPPLIED_ROWS = 20_000_000


def run_method(
    known: Path,
    test: Path,
    spec: MethodSettings,
    students: list[str],
    points: list[Point],
    criterion: Criterion,
    objective: Objective,
    purpose: str,
    l2: float,
    seed: int,
    on_images: bool,
    home: str,
    predictions: Path,
    examined: Path | None = None,
) -> None:
    """Fit an estimator under `methods:`, and predict with it. Storing it would take pickle.

    A class that takes no `estimator` is its own student, and counts as `spec.student`.
    `on_images`, the two files hold the ensemble's scores, and its logit is the one feature.
    """
    sys.path.append(home)
    watch_sources(Path(home))
    method_class = plugins.load_class(spec)
    known_table = Table.read(known)
    test_table = Table.read(test)
    aids = set(vars(method_class).get("aids", ()))
    points = [point for point in points if set(point.aids) <= aids]
    changes = [_parameters_at(point, spec) for point in points]
    is_own_student = not plugins.takes(method_class, "estimator")

    runs: Runs = []
    for student in students:
        base, sees_group = parse_student(student)
        if purpose == "frontier" and is_own_student and base != spec.student:
            continue
        encoder = FeatureEncoder.fit(known_table, sees_group=sees_group)
        known_rows = _method_rows(known_table, encoder, on_images)
        test_rows = _method_rows(test_table, encoder, on_images)
        offered = {
            "estimator": make_classifier(base, l2, seed),
            "our_student": named_student(base, l2, seed),
            "fairness": criterion,
            "balanced": objective == "balanced_error",
            "random_state": seed,
        }
        flips = {}
        if purpose == "methods":
            model = plugins.fit(method_class, spec.parameters | changes[0], offered, known_rows)
            outcomes = [plugins.predict(model, test_rows, seed, sees_group)]
            if examined:
                flips = _flips(model, encoder, test_table, examined, seed)
        else:
            outcomes = plugins.run_each(
                method_class,
                spec.parameters,
                changes,
                offered,
                known_rows,
                test_rows,
                sees_group=sees_group,
            )
        for point, outcome in zip(points, outcomes, strict=True):
            run = {"method": point.name, "student": student, "tolerance": point.tolerance}
            runs.append({**run, **outcome._asdict(), **flips})

    for source in SOURCES:
        require_dvc_can_see(Path(home, source), Path(home), "src", "data")
    write_runs(predictions, test_table, seed, runs)


def _parameters_at(point: Point, spec: MethodSettings) -> dict[str, Any]:
    parameters: dict[str, Any] = dict.fromkeys(point.aids, True)
    if spec.tolerance:
        parameters[spec.tolerance] = point.tolerance
    return parameters


def _method_rows(table: Table, encoder: FeatureEncoder, on_images: bool) -> MethodRows:
    if on_images:
        return MethodRows(table.features[["score"]].to_numpy(), table)
    return MethodRows(encoder.matrix(table.features, table.group), table)


def _flips(
    model: Any, encoder: FeatureEncoder, rows: Table, examined: Path, seed: int
) -> dict[str, np.ndarray]:
    def decide(features: pd.DataFrame, group: np.ndarray) -> np.ndarray:
        return plugins.decide(model, encoder.matrix(features, group), group, seed)

    return flip_shares(decide, rows, read_versions(examined, rows))


def take_predictions(
    file: Path,
    test: Path,
    name: str,
    student: str,
    nearest: float | None,
    seed: int,
    predictions: Path,
) -> None:
    """Take one split's predictions from a file that was made elsewhere.

    With `nearest`, take only one run: of `student` if there is one, at the nearest tolerance.
    """
    rows = Table.read(test)
    try:
        supplied = _read_supplied(file, student)
    except InputError as error:
        raise InputError(f"In {file.name}: {error}") from error
    of_seed = supplied[supplied["seed"] == seed]
    by_run = list(of_seed.groupby(["student", "tolerance"], dropna=False))
    if not by_run:
        raise InputError(f"{file.name} has no row of seed {seed}. Add them, or change `seeds`.")
    if nearest is not None:
        distances = [
            (its_student != student, np.nan_to_num(abs(tolerance - nearest), nan=np.inf))
            for (its_student, tolerance), _ in by_run
        ]
        by_run = [by_run[distances.index(min(distances))]]

    runs = []
    test_index = rows.features.index
    for (its_student, tolerance), lines in by_run:
        lines = lines.set_index("row")
        if lines.index.has_duplicates or len(lines.index.symmetric_difference(test_index)):
            raise InputError(
                f"For seed {seed}, {file.name} must have each of the {len(rows):,} test rows once, "
                f"and no other. It has {len(lines):,} rows. splits/ in the results lists them."
            )
        values = lines.loc[test_index, [*FLAGS, "prediction", "score"]].to_dict("list")
        runs.append({"method": name, "student": its_student, "tolerance": tolerance, **values})
    write_runs(predictions, rows, seed, runs)


def _read_supplied(file: Path, student: str) -> pd.DataFrame:
    """Read a file of predictions, and fill in the columns that it may leave out."""
    raw = read_file(file, Dialect(), max_rows=MAX_SUPPLIED_ROWS)
    prediction = complete(label_of(raw, "prediction", "prediction")).astype(int)
    if raw.has("student"):
        choices = get_args(FrontierStudent)
        unknown = set(raw.text("student").dropna()) - set(choices)
        if unknown:
            raise InputError(f"`{min(unknown)}` is none of: {', '.join(choices)}.")
    columns = {name: complete(raw.numbers(name)) for name in ("seed", "row")}
    for flag in FLAGS:
        columns[flag] = label_of(raw, flag, "flag") if raw.has(flag) else None
    columns["prediction"] = prediction
    columns["score"] = complete(raw.numbers("score")) if raw.has("score") else prediction
    columns["student"] = raw.text("student").fillna(student) if raw.has("student") else student
    columns["tolerance"] = raw.numbers("tolerance") if raw.has("tolerance") else np.nan
    return pd.DataFrame(columns)


def trace_mixes(
    known: Path,
    test: Path,
    students: list[str],
    tolerances: list[float],
    criterion: Criterion,
    objective: Objective,
    gft_tuned: SearchSettings,
    refits: RefitSettings,
    l2: float,
    seed: int,
    predictions: Path,
    counterfactuals: Path | None = None,
) -> None:
    """Fit each student untaught and, given `counterfactuals`, by a mix for each tolerance."""
    test_table = Table.read(test)
    goal = Goal(criterion=criterion, max_gap=0, objective=objective)
    runs: Runs = []
    for student in students:
        base, sees_group = parse_student(student)
        versions, encoder = read_encoded_versions([known], counterfactuals, sees_group=sees_group)
        untrained = named_student(base, l2, seed)
        search = MixSearch(untrained, versions, goal, gft_tuned, refits, l2, seed)
        fitted: list[tuple[str, float | None, Any]] = [("real", None, search.untaught())]
        if counterfactuals:
            fitted += [("gft_tuned", at, search.teach(at).student) for at in tolerances]
        x = encoder.matrix(test_table.features, test_table.group)
        for method, tolerance, model in fitted:
            score = model.scores(x)
            runs.append(
                {
                    "method": method,
                    "tolerance": tolerance,
                    "prediction": score > 0.5,
                    "score": score,
                    "student": student,
                    "random": False,
                    "needs_group": sees_group,
                }
            )
    write_runs(predictions, test_table, seed, runs)
