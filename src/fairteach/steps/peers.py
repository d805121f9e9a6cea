"""Fit fairlearn's two methods and predict with them. They cannot be stored without pickling."""

from pathlib import Path

from fairteach.baselines.peers import Peers
from fairteach.data.design import Design
from fairteach.data.table import Table
from fairteach.metrics.classification import Criterion
from fairteach.steps._students import write_predictions


def main(
    train: Path,
    validation: Path,
    test: Path,
    criterion: Criterion,
    l2: float,
    seed: int,
    predictions: Path,
) -> None:
    rows = Table.read(train, validation)
    design = Design.fit(rows)
    peers = Peers(design.matrix(rows.features, rows.group), rows.label, rows.group, criterion, l2)

    rows = Table.read(test)
    x = design.matrix(rows.features, rows.group)
    write_predictions(predictions, rows, seed, peers.predict(x, rows.group, seed))
