"""What a model remembers of its training rows, against which new rows are watched."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingSummary:
    """Aggregates of the rows that a model learnt from. It holds no row."""

    n_rows: int
    flagged: float
    """The share that the model predicts 1."""
