"""The steps from stored predictions and models to tables. None of them loads torch."""

import json
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairteach.baselines.registry import METHODS, PAIRS, PLAIN
from fairteach.data.output import read_csv, write_csv
from fairteach.data.storage import read_details, read_model
from fairteach.data.table import Table
from fairteach.fit.settings import Goal
from fairteach.pipeline.evaluation.claims import judge_claims
from fairteach.pipeline.evaluation.frontier import compare_at_equal_gap, read_runs
from fairteach.pipeline.evaluation.scores import (
    COLUMNS,
    FLIPS,
    MethodScores,
    Paper,
    constant_error,
    count_nearly_constant,
    mean_rates,
    resample,
    score_seeds,
    summarise,
    summarise_flips,
)
from fairteach.pipeline.paper import ablations, frontier, tables
from fairteach.pipeline.paper.about import About
from fairteach.pipeline.paper.figures import save, styled
from fairteach.pipeline.paper.tables import write_markdown


def gather_seeds(
    seeds: list[int],
    train: list[Path],
    validation: list[Path],
    test: list[Path],
    by_seed: list[Path],
    quality: list[Path],
    splits: Path,
    predictions: Path,
    flipped: Path,
    counterfactuals: Path,
) -> None:
    """Join the seeds' splits, predictions and generator measures."""
    parts = []
    for part, paths in {"train": train, "validation": validation, "test": test}.items():
        for seed, path in zip(seeds, cycle(paths)):  # images have one split for all seeds
            rows = pd.read_parquet(path).index
            parts.append(pd.DataFrame({"seed": seed, "row": rows, "part": part}))
    pd.concat(parts).sort_values(["seed", "row"]).to_parquet(splits, index=False)
    predicted = pd.concat(map(pd.read_parquet, by_seed)).reindex(columns=[*COLUMNS, *FLIPS])
    predicted[COLUMNS].to_parquet(predictions, index=False)
    predicted.drop(columns=["label", "score"]).to_parquet(flipped, index=False)
    write_csv(pd.concat(map(pd.read_parquet, quality)), counterfactuals)


def gather_dynamics(
    seeds: list[int],
    generator: list[Path],
    adversary: list[Path],
    finetune: list[Path],
    gft: list[Path],
    gft_tuned: list[Path],
    losses: Path,
    episodes: Path,
    choices: Path,
    mixes: Path,
) -> None:
    """Collect how training went, from the stored models into long tables."""
    _generator_losses({"a": generator, "b": adversary, "c": finetune}).to_parquet(losses)

    teachers = [read_model(path)[0] for path in gft]
    numbers = range(1, len(teachers[0]["reward"]) + 1)
    by_episode = pd.MultiIndex.from_product([seeds, numbers], names=["seed", "episode"])
    curves = {
        name: np.stack([teacher[name] for teacher in teachers]).ravel()
        for name in ("reward", "error", "gap")
    }
    pd.DataFrame(curves, by_episode).reset_index().to_parquet(episodes)

    counts = []
    weights = []
    for seed, teacher, path in zip(seeds, teachers, gft_tuned, strict=True):
        tuned, details = read_model(path)
        groups = details["design"]["groups"]  # a split may leave a small group out
        cells: dict[str, Any] = {"group": groups, "label": [0, 1], "version": groups}
        counts.append(_long(teacher["choices"], "count", seed=[seed], episode=numbers, **cells))
        weights.append(_long(tuned["mix"], "weight", seed=[seed], **cells))
    pd.concat(counts, ignore_index=True).to_parquet(choices)
    pd.concat(weights, ignore_index=True).to_parquet(mixes)


def _generator_losses(models_by_phase: dict[str, list[Path]]) -> pd.DataFrame:
    lines = []
    for phase, paths in models_by_phase.items():
        for details in map(read_details, paths):
            for term, values in details["history"].items():
                for epoch, value in enumerate(values, 1):
                    lines.append((details["seed"], phase, term, epoch, value))
    return pd.DataFrame(lines, columns=["seed", "phase", "term", "epoch", "value"])


def _long(array: np.ndarray, value: str, **axes: Sequence[Any]) -> pd.DataFrame:
    """Give an array as a table, with a column for each of its axes and one for its values."""
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    return pd.DataFrame({value: array.ravel()}, index=index).reset_index()


def write_results(
    predictions: Path,
    flipped: Path,
    quality: Path,
    data: Path,
    tuned: list[Path],
    train: list[Path],
    curves: list[Path],
    pairs: list[Path],
    seeds: list[int],
    title: str,
    preset: str,
    goal: Goal,
    titles: dict[str, str],
    table_tolerances: dict[str, str],
    test_share: float,
    paper: Paper,
    images: dict[str, Any] | None,
    about: Path,
    csv: Path,
    markdown: Path,
    latex: Path,
    seeds_csv: Path,
    rates_csv: Path,
    rates_markdown: Path,
    claims_csv: Path,
    claims_markdown: Path,
    generator_markdown: Path,
    flips_csv: Path,
    flips_markdown: Path,
) -> None:
    """Write a data set's tables from its stored predictions.

    The outputs are `about` and all that follow it. `tuned` are the stored tuned mixes, which know
    whether they met the tolerance, and `curves` are the peers' predictions at other tolerances.
    `pairs` are the predictions of teaching with pairs, which has a row in the flip test alone.
    """
    criterion = goal.criterion
    objective = goal.objective
    facts = json.loads(data.read_text())
    predicted = pd.read_parquet(predictions)
    labels = [Table.read(path).label for path in train]
    one_split = bool(images)  # for all seeds
    training_labels = dict(zip(seeds, cycle(labels)))
    run = About(
        title=title,
        preset=preset,
        criterion=criterion,
        rows=facts["rows"],
        subset_of=facts.get("subset_of"),
        images=images,
        missed=sum(not read_details(path).get("met", True) for path in tuned),
        objective=objective,
        titles=titles,
        seeds=len(seeds),
        max_gap=goal.max_gap,
        constant=constant_error(predicted, training_labels, objective, test_share, one_split),
        tolerances=table_tolerances,
        nearly_constant=count_nearly_constant(predicted),
    )
    run.write(about)

    scores, rates_by_seed = score_seeds(predicted, criterion, objective)
    rates = mean_rates(rates_by_seed)
    resampled = resample(predicted, criterion, objective) if one_split else None
    scored = MethodScores(scores, test_share, resampled, criterion)
    if objective != "error":
        paper = {}  # its figures are plain errors
    runs = read_runs(curves, criterion, objective) if curves else None
    summary = summarise(scored, paper)
    claims = judge_claims(scored, paper, titles, runs)
    flips = summarise_flips(pd.read_parquet(flipped), summary, test_share, one_split)
    if pairs:
        paired = pd.concat(map(pd.read_parquet, pairs))
        by_seed, _ = score_seeds(paired, criterion, objective)
        means = pd.DataFrame([{"method": PAIRS, **by_seed[["error", "gap"]].mean(skipna=False)}])
        flips = pd.concat([flips, summarise_flips(paired, means, test_share, one_split)])
    write_csv(summary, csv)
    write_csv(scores, seeds_csv)
    write_csv(rates, rates_csv)
    write_csv(claims, claims_csv)
    write_csv(flips, flips_csv)

    results = tables.results_table(summary, run)
    latex.write_text(results.to_latex(), encoding="utf-8")
    write_markdown(results, markdown)
    write_markdown(tables.rates_table(rates, run), rates_markdown)
    write_markdown(tables.flips_table(flips, run), flips_markdown)
    write_markdown(tables.claims_table(claims, run), claims_markdown)
    write_markdown(tables.generator_table(read_csv(quality), run), generator_markdown)


@styled
def write_frontier(
    mixes: list[Path],
    methods: list[Path],
    data: Path,
    train: list[Path],
    seeds: list[int],
    students: list[str],
    gaps: list[float],
    title: str,
    preset: str,
    goal: Goal,
    titles: dict[str, str],
    test_share: float,
    csv: Path,
    points_markdown: Path,
    verdicts_csv: Path,
    verdicts_markdown: Path,
    peers_csv: Path,
    peers_markdown: Path,
    figure: list[Path],
) -> None:
    """Write the frontier's tables and figure, from its stored predictions. They need no generator.

    The noise floor is that of the first student, untaught.
    """
    untaught = [("method", "==", PLAIN), ("student", "==", students[0])]
    plain = pd.concat(pd.read_parquet(path, filters=untaught) for path in mixes)
    scores, _ = score_seeds(plain, goal.criterion)
    floor = scores["noise_floor"].mean(skipna=False)
    labels = {seed: Table.read(path).label for seed, path in zip(seeds, train, strict=True)}
    about = About(
        title=title,
        preset=preset,
        criterion=goal.criterion,
        rows=json.loads(data.read_text())["rows"],
        objective=goal.objective,
        titles=titles,
        seeds=len(seeds),
        constant=constant_error(plain, labels, goal.objective, test_share),
    )
    runs = _in_order(read_runs([*mixes, *methods], goal.criterion, goal.objective), students)
    verdicts, by_peer = compare_at_equal_gap(runs, floor, test_share, gaps)
    write_csv(runs, csv)
    write_csv(verdicts, verdicts_csv)
    write_csv(by_peer, peers_csv)
    write_markdown(frontier.points_table(runs, about), points_markdown)
    write_markdown(frontier.verdict_table(verdicts, about), verdicts_markdown)
    write_markdown(frontier.peers_table(by_peer, about), peers_markdown)
    save(frontier.draw_curves(runs, floor, about), figure)


def _in_order(runs: pd.DataFrame, students: list[str]) -> pd.DataFrame:
    """Sort by student, and then as in the registry. Leave out a student that was not asked for."""
    ranks = {name: rank for rank, name in enumerate([*students, *METHODS])}
    asked = runs[runs["student"].isin(students)]
    return asked.sort_values(["student", "method"], key=lambda names: names.map(ranks))


def write_ablations(
    predictions: list[Path],
    quality: list[Path],
    plain: Path,
    plain_quality: Path,
    about: Path,
    goal: Goal,
    test_share: float,
    csv: Path,
    markdown: Path,
) -> None:
    """Tabulate what each part of the method buys, on one table."""
    unablated = pd.read_parquet(plain).query("method in ('real', 'gft_tuned')")
    predicted = pd.concat([unablated, *map(pd.read_parquet, predictions)])
    measures = pd.concat([read_csv(plain_quality), *map(pd.read_parquet, quality)])
    compared = ablations.compare_ablations(predicted, measures, goal, test_share)
    write_csv(compared, csv)
    table = ablations.ablations_table(compared, count_nearly_constant(predicted), About.read(about))
    write_markdown(table, markdown)


def write_treatment(
    treatments: list[Path],
    plain: Path,
    egt: list[Path],
    about: Path,
    mode: str,
    goal: Goal,
    test_share: float,
    treatment_csv: Path,
    treatment_markdown: Path,
    csv: Path,
    markdown: Path,
) -> None:
    """Tabulate the audit of one data set's generator, and what EGT does to it."""
    run = About.read(about)
    audits = pd.concat(map(pd.read_parquet, treatments))
    without_egt = pd.read_parquet(plain).query("method == 'gft_tuned'").assign(method="plain")
    with_egt = [pd.read_parquet(path).query("method == 'egt'") for path in egt]
    predictions = pd.concat([without_egt, *with_egt])
    students = MethodScores.of(
        predictions, goal.criterion, goal.objective, test_share, one_split=bool(run.images)
    )
    compared = ablations.compare_variants(audits, students)
    write_csv(audits, treatment_csv)
    write_csv(compared, csv)
    plain_audit = ablations.treatment_table(audits[audits["variant"] == "plain"], run)
    write_markdown(plain_audit, treatment_markdown)
    write_markdown(ablations.variants_table(compared, run, mode), markdown)


def write_metrics(
    datasets: list[str], summaries: list[Path], episodes: list[Path], metrics: Path, rewards: Path
) -> None:
    """Write the headline numbers, for `dvc metrics` and `dvc plots`."""
    by_dataset = {}
    for name, path in zip(datasets, summaries, strict=True):
        headline = read_csv(path).set_index("method")[["error", "gap"]]
        by_dataset[name] = json.loads(headline.to_json(orient="index"))
    metrics.write_text(json.dumps(by_dataset, indent=2) + "\n")
    means = [
        pd.read_parquet(path).groupby("episode")[["reward", "gap"]].mean() for path in episodes
    ]
    write_csv(pd.concat(means, keys=datasets, names=["dataset"]).reset_index(), rewards)
