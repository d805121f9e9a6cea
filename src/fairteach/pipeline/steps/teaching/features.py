"""The fast route: the guide's frozen features, as tables that the teachers take like any other."""

from pathlib import Path

import numpy as np
import pandas as pd

from fairteach.data.table import Table
from fairteach.gft.stored import write_versions
from fairteach.gft.students import read_image_versions, read_network
from fairteach.gft.training import frozen_rows
from fairteach.training.device import Hardware


def main(
    train_images: list[Path],
    validation_images: list[Path],
    guide: Path,
    head_rows: int,
    hardware: Hardware,
    train: Path,
    validation: Path,
    counterfactuals: Path,
) -> None:
    """Of the training images it takes odd rows, which the guide has not seen."""
    compute = hardware.choose()
    body, parts = read_network(guide, compute)[0], []
    for files, unseen, path in [
        (train_images, np.s_[1::2], train),
        (validation_images, np.s_[:], validation),
    ]:
        table, encoded = Table.read(files[0]), read_image_versions(files, compute)
        chosen = np.random.default_rng(0).permutation(np.arange(len(table))[unseen])[:head_rows]
        rows, versions = frozen_rows(body, table, encoded, np.sort(chosen), compute)
        rows.write(path)
        parts.append(versions)
    joined = [pd.concat(frames) for frames in zip(*parts, strict=True)]
    write_versions(counterfactuals, joined, Table.read(train, validation))
