"""Audit an image generator for equalized generative treatment, on the judge's features."""

from pathlib import Path

import numpy as np
import pandas as pd

from fairteach.data.table import Table
from fairteach.pipeline.steps._images import Hardware, read_image_versions, read_network
from fairteach.pipeline.steps._treatment import write_treatment
from fairteach.teaching.students.training import predict_versions


def main(
    test: list[Path],
    judge: Path,
    hardware: Hardware,
    max_samples: int,
    variant: str,
    treatment: Path,
) -> None:
    compute, rows = hardware.choose(), Table.read(test[0])
    body, versions = read_network(judge, compute)[0], read_image_versions(test, compute)
    features = predict_versions(body, versions, np.arange(len(rows)), compute)
    write_treatment(
        treatment, rows, list(map(pd.DataFrame, features)), max_samples, variant, seed=0
    )
