"""Apply stored students to one part's rows or images, and to their `examined` counterfactuals."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from fairteach.baselines.registry import METHODS
from fairteach.data.storage import read_details
from fairteach.data.table import Table
from fairteach.fit.students import logits
from fairteach.gft.stored import read_students, read_versions
from fairteach.gft.students import read_images, read_network
from fairteach.gft.training import predict
from fairteach.pipeline.evaluation.predictions import Runs, flip_shares, write_runs
from fairteach.training.device import Compute, Hardware
from fairteach.training.pixels import Pixels


def main(
    rows: list[Path],
    models: list[Path],
    hardware: Hardware,
    ablation: str | None,
    seed: int,
    predictions: Path,
    examined: Path | None = None,
) -> None:
    """An ablation has one student, which takes its name."""
    table, runs = Table.read(rows[0]), Runs()
    for path in models:
        if "network" in read_details(path):
            runs.append(_of_network(path, rows, examined, hardware.choose()))
        else:
            runs += _of_linear(path, table, examined)
    write_runs(
        predictions, table, seed, [run | {"method": ablation or run["method"]} for run in runs]
    )


def _run(method: str, logit: np.ndarray) -> dict:
    return {"method": method, "prediction": logit > 0, "score": expit(logit)}


def _of_linear(path: Path, table: Table, examined: Path | None) -> Iterator[dict]:
    students, encoder = read_students(path)
    x, versions = encoder.matrix(table.features, table.group), None
    if examined:
        versions = read_versions(examined, table)
    for method, student in students.items():

        def decide(
            features: pd.DataFrame, group: np.ndarray, own: np.ndarray = student
        ) -> np.ndarray:
            return logits(own, encoder.matrix(features, group)) > 0

        flips = flip_shares(decide, table, versions) if versions else {}
        yield _run(method, logits(student, x)) | flips


def _of_network(path: Path, rows: list[Path], examined: Path | None, compute: Compute) -> dict:
    """Images have one generator, which can examine only those that did not learn from it."""
    method, network = read_details(path)["method"], read_network(path, compute)
    run = _run(method, predict(network, read_images(rows, compute)[1], compute)[:, 0].astype(float))
    if examined and METHODS[method].real_only:
        moved = Pixels.read(examined, compute.device)
        after = predict(network, Pixels(moved.bytes.flatten(0, 1)), compute)[:, 0] > 0
        run["flipped"] = (after.reshape(len(moved), -1) != run["prediction"][:, None]).mean(1)
    return run
