"""The tables of one data set's ablation."""

from pathlib import Path

import pandas as pd

from fairteach.metrics.classification import Criterion
from fairteach.report import ablations, text
from fairteach.report.scores import Evidence, resample, score_seeds
from fairteach.report.tables import About


def main(
    treatments: list[Path],
    plain: Path,
    egt: list[Path],
    about: Path,
    mode: str,
    criterion: Criterion,
    test_share: float,
    treatment_csv: Path,
    treatment_markdown: Path,
    csv: Path,
    markdown: Path,
) -> None:
    run, audits = About.read(about), pd.concat(map(pd.read_parquet, treatments))
    predictions = pd.concat(
        pd.read_parquet(path).query("method == 'gft_tuned'").assign(method=variant)
        for variant, paths in {"plain": [plain], "egt": egt}.items()
        for path in paths
    )
    resampled = resample(predictions, criterion) if run.images else None
    students = Evidence(score_seeds(predictions, criterion)[0], test_share, resampled)
    compared = ablations.compare_variants(audits, students)
    text.write_csv(audits, treatment_csv)
    text.write_csv(compared, csv)
    documents = {
        treatment_markdown: ablations.treatment_table(audits[audits["variant"] == "plain"], run),
        markdown: ablations.variants_table(compared, run, mode),
    }
    for path, table in documents.items():
        path.write_text(text.markdown(*table), encoding="utf-8")
