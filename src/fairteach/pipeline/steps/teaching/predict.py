"""Apply stored students to one part's rows or images."""

from pathlib import Path

from scipy.special import expit

from fairteach.data.table import Table
from fairteach.evaluation.predictions import write_predictions
from fairteach.teaching.stored import read_students
from fairteach.teaching.stored_images import read_images, read_network
from fairteach.teaching.students.logistic import logits
from fairteach.teaching.students.training import predict
from fairteach.training.device import Hardware
from fairteach.training.storage import read_details


def main(
    rows: list[Path],
    models: list[Path],
    hardware: Hardware,
    ablation: str | None,
    seed: int,
    predictions: Path,
) -> None:
    """An ablation has one student, which takes its name."""
    table, by_method = Table.read(rows[0]), {}
    for path in models:
        details = read_details(path)
        if "network" in details:
            compute = hardware.choose()
            outputs = predict(read_network(path, compute), read_images(rows, compute)[1], compute)
            by_method[details["method"]] = outputs[:, 0].astype(float)
        else:
            students, encoder = read_students(path)
            x = encoder.matrix(table.features, table.group)
            by_method |= {method: logits(student, x) for method, student in students.items()}
    scored = {ablation or method: (logit > 0, expit(logit)) for method, logit in by_method.items()}
    write_predictions(predictions, table, seed, scored)
