"""Open a student that the pipeline trained, for new rows or images.

Its file lies in `models/DATASET/SEED/` of a results folder, which says how its data were read.
A table's student needs no extra, so nothing that does is imported at the top.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from fairteach.data.columns import Columns
from fairteach.data.images import ImageSet, holds_images
from fairteach.data.pixels import PixelScale, central_square
from fairteach.data.reading import Reading, to_records
from fairteach.data.selection import compared_values
from fairteach.data.settings import Dialect
from fairteach.data.storage import DamagedError, read_details
from fairteach.data.table import Table
from fairteach.errors import InputError, require
from fairteach.fit.model import Inputs, Model, Scored
from fairteach.fit.students import LogisticStudent
from fairteach.gft.stored import read_students
from fairteach.pipeline.data.unsplit import read_unsplit


@dataclass(frozen=True)
class PipelineStudent:
    """A file of the pipeline that holds one network, or the logistic students of a table."""

    path: Path
    details: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        """Open the file, and refuse one that holds a generator or only a teacher."""
        try:
            details = read_details(path)
        except (OSError, DamagedError) as error:
            raise InputError(
                f"{path} is no model of the pipeline. Give a student from its results, or the "
                "folder that `fairteach teach` wrote."
            ) from error
        if "network" in details and "method" in details:
            return cls(path, _with_crop(path, details))
        if "methods" not in details or _Place.of(path).has_images:
            raise InputError(
                f"{path} holds no student. Take one from models/DATASET/SEED/ or, for images, "
                "from its folder students/."
            )
        return cls(path, details)

    @property
    def is_network(self) -> bool:
        """Whether it takes images."""
        return "network" in self.details

    def on_table(self, method: str | None = None) -> Model:
        """Give a method's student as a model, which reads rows as its training rows were read.

        `method` may be left out if the file has only one.
        """
        if self.is_network:
            raise InputError(f"{self.path} is a network for images. Use `fairteach predict`.")
        students, encoder = read_students(self.path)
        if not method and len(students) == 1:
            (method,) = students
        if method not in students:
            raise InputError(f"Choose a student with --method. There is: {', '.join(students)}.")
        place = _Place.of(self.path)
        known = Table.read(place.file(f"data/{place.dataset}/{place.seed}/known.parquet"))
        try:
            raw, layout = read_unsplit(place.file(f"data/{place.dataset}/table.parquet"))
        except KeyError as error:
            raise InputError(
                f"{place.results} does not say how its table was read. Run the pipeline again."
            ) from error
        rows = known.features.index
        raw = raw.fitted(rows)
        records = to_records(raw, layout)
        columns = Columns.fit(records.features.loc[rows], raw.kinds(records.features))
        compared = compared_values(raw, layout.groups)
        inputs = Inputs(Reading.of(raw), layout.groups, compared)
        student = LogisticStudent(students[method])
        model = Model(columns, encoder, student, inputs=inputs, label=layout.label)
        return model.knowing(records.group)

    def score_images(self, path: Path, dialect: Dialect) -> Scored:
        """Score an image, or those of a folder. They are read as the training images were."""
        if path.exists() and not holds_images(path):
            raise InputError(
                f"The model takes an image, or a folder or zip file, and not {path.name}."
            )
        images = ImageSet.of(path, dialect)
        require("torch", "A network of the pipeline")
        import torch

        from fairteach.gft.ensemble import read_student
        from fairteach.gft.students import predict
        from fairteach.training.device import Compute
        from fairteach.training.tensors import CHUNK, Pixels

        crop = self.details["crop"]
        scale = PixelScale(**self.details["scale"]) if "scale" in self.details else None
        side = self.details["network"]["side"]
        compute = Compute.choose("auto")
        rows = pd.RangeIndex(len(images))
        images.check(rows)
        network = read_student(self.path, compute)
        logits = []
        for first in rows[::CHUNK]:
            chunk = rows[first : first + CHUNK]
            squares = [central_square(images.decode(row, scale), crop, side) for row in chunk]
            pixels = Pixels(torch.from_numpy(np.stack(squares)).to(compute.device))
            logits.append(predict(network, pixels, compute)[:, 0].astype(float))
        return Scored(images.table, expit(np.concatenate(logits)), None, [])


@dataclass(frozen=True)
class _Place:
    """Where a student's file lies."""

    results: Path
    dataset: str
    seed: str

    @classmethod
    def of(cls, path: Path) -> Self:
        for folder in path.absolute().parents:
            models = folder.parent.parent
            if models.name == "models" and folder.name.isdigit():
                return cls(models.parent, folder.parent.name, folder.name)
        raise InputError(
            f"Leave {path.name} in models/DATASET/SEED/ of its results folder, which says "
            "how its data were read."
        )

    @property
    def has_images(self) -> bool:
        return (self.results / "private" / f"{self.dataset}-images").exists()

    def file(self, name: str) -> Path:
        path = self.results / name
        if not path.is_file():
            raise InputError(f"The student needs {path}. Run the pipeline again, or `dvc pull`.")
        return path


def _with_crop(path: Path, details: dict[str, Any]) -> dict[str, Any]:
    """Migrate a network of the first release, whose crop is only in its run's provenance."""
    if "crop" in details:
        return details
    place = _Place.of(path)
    provenance = json.loads(place.file(f"provenance/{place.dataset}.json").read_bytes())
    return details | {"crop": provenance["params"]["dataset"]["images"]["crop"]}
