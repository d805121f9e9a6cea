"""Write a data set's tables from its stored predictions."""

import json
from dataclasses import asdict
from itertools import cycle
from pathlib import Path
from typing import Any

import pandas as pd

from fairteach.data.output import read_csv, write_csv
from fairteach.data.storage import read_details
from fairteach.data.table import Table
from fairteach.fit.settings import Goal
from fairteach.pipeline.evaluation.claims import judge_claims
from fairteach.pipeline.evaluation.predictions import read_runs
from fairteach.pipeline.evaluation.scores import (
    Evidence,
    Paper,
    constant_error,
    count_nearly_constant,
    mean_rates,
    resample,
    score_seeds,
    summarise,
    summarise_flips,
)
from fairteach.pipeline.paper import tables
from fairteach.pipeline.paper.about import About
from fairteach.report import text


def main(
    predictions: Path,
    flipped: Path,
    quality: Path,
    data: Path,
    tuned: list[Path],
    train: list[Path],
    curves: list[Path],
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
    criterion, objective = goal.criterion, goal.objective
    facts, predicted = json.loads(data.read_text()), pd.read_parquet(predictions)
    labels = (Table.read(path).label for path in train)  # images have one split for all seeds
    training = dict(zip(seeds, cycle(labels)))
    run = About(
        title,
        preset,
        criterion,
        facts["rows"],
        facts.get("subset_of"),
        images,
        missed=sum(not read_details(path).get("met", True) for path in tuned),
        objective=objective,
        titles=titles,
        seeds=len(seeds),
        max_gap=goal.max_gap,
        constant=constant_error(predicted, training, objective, test_share, bool(images)),
        tolerances=table_tolerances,
        nearly_constant=count_nearly_constant(predicted),
    )
    about.write_text(json.dumps(asdict(run), indent=2) + "\n")

    scores, rates = score_seeds(predicted, criterion, objective)
    resampled = resample(predicted, criterion, objective) if images else None
    evidence = Evidence(scores, test_share, resampled, criterion)
    if objective != "error":
        paper = {}  # its figures are plain errors
    runs = read_runs(curves, criterion, objective) if curves else None
    summary, claims = summarise(evidence, paper), judge_claims(evidence, paper, titles, runs)
    write_csv(summary, csv)
    write_csv(scores, seeds_csv)
    write_csv(mean_rates(rates), rates_csv)
    write_csv(claims, claims_csv)
    flips = summarise_flips(pd.read_parquet(flipped), summary, test_share, bool(images))
    write_csv(flips, flips_csv)

    results = tables.results_table(summary, run)
    latex.write_text(text.latex(*results), encoding="utf-8")
    text.write_markdown(results, markdown)
    text.write_markdown(tables.rates_table(mean_rates(rates), run), rates_markdown)
    text.write_markdown(tables.flips_table(flips, run), flips_markdown)
    text.write_markdown(tables.claims_table(claims, run), claims_markdown)
    text.write_markdown(tables.generator_table(read_csv(quality), run), generator_markdown)
