"""The audit of one data set's generator, and what EGT does to it."""

from pathlib import Path

import pandas as pd

from fairteach.data.output import write_csv
from fairteach.fit.settings import Goal
from fairteach.pipeline.evaluation.ablations import compare_variants
from fairteach.pipeline.evaluation.scores import Evidence
from fairteach.pipeline.paper import ablations
from fairteach.pipeline.paper.about import About
from fairteach.report import text


def main(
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
    run, audits = About.read(about), pd.concat(map(pd.read_parquet, treatments))
    predictions = pd.concat(
        pd.read_parquet(path).query(f"method == '{method}'").assign(method=variant)
        for variant, method, paths in [("plain", "gft_tuned", [plain]), ("egt", "egt", egt)]
        for path in paths
    )
    students = Evidence.of(
        predictions, goal.criterion, goal.objective, test_share, bool(run.images)
    )
    compared = compare_variants(audits, students)
    write_csv(audits, treatment_csv)
    write_csv(compared, csv)
    plain_audit = ablations.treatment_table(audits[audits["variant"] == "plain"], run)
    text.write_markdown(plain_audit, treatment_markdown)
    text.write_markdown(ablations.variants_table(compared, run, mode), markdown)
