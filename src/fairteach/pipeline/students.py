"""A student that the pipeline trained, made ready for new rows or images.

Its file lies in `models/DATASET/SEED/` of a results folder, which says how its data were read.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from fairteach.data.columns import Columns
from fairteach.data.images import ImageSet, central_square
from fairteach.data.reading import Reading, to_records
from fairteach.data.selection import compared_values
from fairteach.data.storage import DamagedError, read_details
from fairteach.data.table import Table
from fairteach.errors import InputError
from fairteach.fit.model import Model
from fairteach.fit.stored import Stored
from fairteach.fit.students import LogisticStudent
from fairteach.gft.stored import read_students
from fairteach.pipeline.data.unsplit import read_unsplit


@dataclass(frozen=True)
class PipelineStudent:
    path: Path
    details: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            details = read_details(path)
        except (OSError, DamagedError) as error:
            raise InputError(
                f"{path} is no model of the pipeline. Give a student from its results, or the "
                "folder that `fairteach teach` wrote."
            ) from error
        student = cls(path, details)
        if not student.is_network and ("methods" not in details or student._on_images()):
            raise InputError(
                f"{path} holds no student. Take one from models/DATASET/SEED/ or, for images, "
                "from its folder students/."
            )
        return student

    @property
    def is_network(self) -> bool:
        return "network" in self.details and "method" in self.details

    def on_table(self, method: str | None) -> Stored:
        """The columns are read and prepared as those of its training rows were."""
        students, encoder = read_students(self.path)
        if not method and len(students) == 1:
            (method,) = students
        if method not in students:
            raise InputError(f"Choose a student with --method. There is: {', '.join(students)}.")
        results, dataset, seed = self._place()
        known = Table.read(_existing(results / "data" / dataset / seed / "known.parquet"))
        try:
            raw, layout = read_unsplit(_existing(results / "data" / dataset / "table.parquet"))
        except KeyError as error:
            raise InputError(
                f"{results} does not say how its table was read. Run the pipeline again."
            ) from error
        raw = raw.fitted(rows := known.features.index)
        records = to_records(raw, layout)
        columns = Columns.fit(records.features.loc[rows], raw.kinds(records.features))
        model = Model(columns, encoder, LogisticStudent(students[method]), [])
        compared = compared_values(raw, layout.groups)
        return Stored(
            model.knowing(records.group), layout.groups, compared, Reading.of(raw), layout.label
        )

    def on_images(self, images: ImageSet) -> np.ndarray:
        """Each image's score. They are cropped as the training images were."""
        import torch

        from fairteach.gft.students import predict, read_network
        from fairteach.training.device import Compute
        from fairteach.training.tensors import CHUNK, Pixels

        crop, side, compute = self._crop(), self.details["network"]["side"], Compute.choose("auto")
        images.check(rows := pd.RangeIndex(len(images)))
        network, logits = read_network(self.path, compute), []
        for first in rows[::CHUNK]:
            squares = [central_square(images.open(row), crop, side) for row in rows[first:][:CHUNK]]
            pixels = Pixels(torch.from_numpy(np.stack(squares)).to(compute.device))
            logits.append(predict(network, pixels, compute)[:, 0].astype(float))
        return expit(np.concatenate(logits))

    def _place(self) -> tuple[Path, str, str]:
        """Its results folder, data set and seed."""
        parents = self.path.absolute().parents
        for seed, dataset, models in zip(parents, parents[1:], parents[2:], strict=False):
            if models.name == "models" and seed.name.isdigit():
                return models.parent, dataset.name, seed.name
        raise InputError(
            f"Leave {self.path.name} in models/DATASET/SEED/ of its results folder, which says "
            "how its data were read."
        )

    def _on_images(self) -> bool:
        results, dataset, _ = self._place()
        return (results / "private" / f"{dataset}-images").exists()

    def _crop(self) -> int | None:
        """A student of the first release has it only in its run's provenance."""
        if "crop" in self.details:
            return self.details["crop"]
        results, dataset, _ = self._place()
        provenance = json.loads(_existing(results / "provenance" / f"{dataset}.json").read_bytes())
        return provenance["params"]["dataset"]["images"]["crop"]


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"The student needs {path}. Run the pipeline again, or `dvc pull`.")
    return path
