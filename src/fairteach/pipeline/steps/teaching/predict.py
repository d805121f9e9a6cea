"""Apply every stored student to the test rows."""

from pathlib import Path

from scipy.special import expit

from fairteach.data.table import Table
from fairteach.pipeline.steps._predictions import write_predictions
from fairteach.pipeline.steps._students import read_students
from fairteach.teaching.students.logistic import logits


def main(test: Path, models: list[Path], seed: int, predictions: Path) -> None:
    rows, by_method = Table.read(test), {}
    for students, encoder in map(read_students, models):
        x = encoder.matrix(rows.features, rows.group)
        for method, student in students.items():
            logit = logits(student, x)
            by_method[method] = (logit > 0, expit(logit))
    write_predictions(predictions, rows, seed, by_method)
