"""Fit fairlearn's two methods and predict with them. They cannot be stored without pickling."""

from pathlib import Path

from fairteach.baselines.peers import Rows, reductions, thresholds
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
    rows, held_out = Table.read(train, validation), Table.read(test)
    design = Design.fit(rows)
    known, new = (Rows(design.matrix(t.features, t.group), t.group) for t in (rows, held_out))
    by_method = {
        peer.__name__: peer(known, rows.label, new, criterion, l2, seed)
        for peer in (reductions, thresholds)
    }
    write_predictions(predictions, held_out, seed, by_method)
