"""Write a data set's tables from its stored predictions."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from fairteach.evaluation.claims import judge_claims
from fairteach.evaluation.scores import (
    Evidence,
    Paper,
    mean_rates,
    resample,
    score_seeds,
    summarise,
)
from fairteach.metrics.classification import Criterion, Objective
from fairteach.report import tables, text
from fairteach.training.storage import read_details


def main(
    predictions: Path,
    quality: Path,
    data: Path,
    tuned: list[Path],
    title: str,
    preset: str,
    criterion: Criterion,
    objective: Objective,
    titles: dict[str, str],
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
) -> None:
    facts = json.loads(data.read_text())
    missed = sum(not read_details(path).get("met", True) for path in tuned)
    size = facts["rows"], facts.get("subset_of")
    run = tables.About(title, preset, criterion, *size, images, missed, objective, titles)
    about.write_text(json.dumps(asdict(run), indent=2) + "\n")

    predicted = pd.read_parquet(predictions)
    scores, rates = score_seeds(predicted, criterion, objective)
    resampled = resample(predicted, criterion, objective) if images else None
    evidence = Evidence(scores, test_share, resampled)
    summary, claims = summarise(evidence, paper), judge_claims(evidence, paper, titles)
    text.write_csv(summary, csv)
    text.write_csv(scores, seeds_csv)
    text.write_csv(mean_rates(rates), rates_csv)
    text.write_csv(claims, claims_csv)

    results = tables.results_table(summary, run)
    latex.write_text(text.latex(*results), encoding="utf-8")
    text.write_markdown(results, markdown)
    text.write_markdown(tables.rates_table(mean_rates(rates), run), rates_markdown)
    text.write_markdown(tables.claims_table(claims, run), claims_markdown)
    text.write_markdown(tables.generator_table(text.read_csv(quality), run), generator_markdown)
