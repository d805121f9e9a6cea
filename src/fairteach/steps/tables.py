"""Write a data set's tables from its stored predictions."""

from pathlib import Path

import pandas as pd

from fairteach.metrics.classification import Criterion
from fairteach.report import tables, text
from fairteach.report.claims import judge_claims
from fairteach.report.scores import Paper, mean_rates, score_seeds, summarise


def main(
    predictions: Path,
    quality: Path,
    title: str,
    preset: str,
    criterion: Criterion,
    test_share: float,
    paper: Paper,
    csv: Path,
    markdown: Path,
    latex: Path,
    seeds_csv: Path,
    rates_csv: Path,
    claims_csv: Path,
    claims_markdown: Path,
    generator_markdown: Path,
) -> None:
    if criterion != "equalized_odds":
        paper = {}  # its gaps are of another kind
    scores, rates = score_seeds(pd.read_parquet(predictions), criterion)
    summary, claims = summarise(scores, test_share, paper), judge_claims(scores, test_share, paper)
    text.write_csv(summary, csv)
    text.write_csv(scores, seeds_csv)
    text.write_csv(mean_rates(rates), rates_csv)
    text.write_csv(claims, claims_csv)

    results = tables.results_table(summary, title, preset, criterion)
    documents = {
        markdown: text.markdown(*results),
        latex: text.latex(*results),
        claims_markdown: text.markdown(*tables.claims_table(claims)),
        generator_markdown: text.markdown(*tables.generator_table(text.read_csv(quality))),
    }
    for path, content in documents.items():
        path.write_text(content, encoding="utf-8")
