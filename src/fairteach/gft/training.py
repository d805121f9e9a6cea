"""Moved to `gft.students`. This file goes when its last importer has moved."""

from fairteach.gft.students import (
    Steps,
    as_guide,
    by_mix,
    frozen_rows,
    predict,
    shuffled,
    train_epochs,
    train_in_stages,
)

__all__ = [
    "Steps",
    "as_guide",
    "by_mix",
    "frozen_rows",
    "predict",
    "shuffled",
    "train_epochs",
    "train_in_stages",
]
