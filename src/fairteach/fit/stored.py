"""A taught model on disk: model.json and model.safetensors. Neither holds a training row.

Boosted trees as plain arrays, so that a stored model outlives a version of scikit-learn.
"""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors.numpy import load_file, save
from scipy.special import expit

from fairteach.data.columns import Columns, FeatureEncoder, Numbers
from fairteach.data.reading import Reading
from fairteach.data.storage import file_hash
from fairteach.errors import InputError
from fairteach.fit.model import GivenScore, Model, Monotone
from fairteach.fit.students import Head, LogisticStudent, Scorer, SklearnStudent


@dataclass(frozen=True)
class Trees:
    """The nodes of all trees in a row. A node's children come after it, and a leaf's are itself."""

    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: np.ndarray
    bias: np.ndarray

    @classmethod
    def of(cls, fitted: Any) -> Self:
        """From a `HistGradientBoostingClassifier` of two classes, on complete numeric rows."""
        trees = [predictor.nodes for (predictor,) in fitted._predictors]
        sizes, nodes = [len(tree) for tree in trees], np.concatenate(trees)
        roots = np.cumsum([0, *sizes[:-1]])
        left, right = (
            np.where(nodes["is_leaf"], np.arange(len(nodes)), nodes[side] + roots.repeat(sizes))
            for side in ("left", "right")
        )
        bias = fitted._baseline_prediction.ravel()
        split = nodes["feature_idx"].astype(np.int64), nodes["num_threshold"]
        return cls(roots, *split, left, right, nodes["value"], bias)

    def scores(self, x: np.ndarray) -> np.ndarray:
        total, rows = np.full(len(x), self.bias[0]), np.arange(len(x))
        for root in self.roots:
            node, before = np.full(len(x), root), -1
            while (node > before).any():
                low = x[rows, self.feature[node]] <= self.threshold[node]
                node, before = np.where(low, self.left[node], self.right[node]), node
            total += self.value[node]
        return expit(total)


FORMAT = 2
STUDENTS: dict[str, Any] = {"logistic": LogisticStudent, "boosted_trees": Trees}
DOCUMENT, ARRAYS = "model.json", "model.safetensors"


@dataclass(frozen=True)
class Stored:
    model: Model
    groups: list[str]
    """The columns or comparisons that give a row's group."""
    compared: dict[str, list[str]]
    """The known values of a column that a comparison such as `sex=female` makes groups of."""
    reading: Reading
    label: str | None
    """What the prediction 1 stands for. Format 1 does not say."""
    embedder: dict[str, str] | None = None
    """For a model of images, the backbone's `name` and the `checksum` of its weights."""

    def write(self, folder: Path) -> None:
        kind, arrays = _arrays(self.model.student)
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        (folder / ARRAYS).write_bytes(save(contiguous))
        document = {
            "format": FORMAT,
            "student": kind,
            "sha256": file_hash(folder / ARRAYS),
            "group": self.groups,
            "compared": self.compared,
            "decimal_comma": self.reading.decimal_comma,
            "na": self.reading.dialect.na,
            "unconstrained": self.model.others,
            "columns": asdict(self.model.columns),
            "design": asdict(self.model.encoder),
            "label": self.label,
            "favourable": self.model.favourable,
            "reading": self.reading.to_json(),
            "score": self.model.given and asdict(self.model.given),
            "calibration": self.model.calibration and asdict(self.model.calibration),
            "embedder": self.embedder,
        }
        document["checksum"] = _checksum(document)
        (folder / DOCUMENT).write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls._read(folder)
        except InputError:
            raise
        except OSError as error:
            raise InputError(
                f"Cannot read {error.filename}: {error.strerror}. "
                "Give the folder that `fairteach teach` wrote."
            ) from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{folder / DOCUMENT} is damaged ({error!r}). Restore it, or teach again."
            ) from error

    @classmethod
    def _read(cls, folder: Path) -> Self:
        document = json.loads((folder / DOCUMENT).read_text(encoding="utf-8"))
        if document["format"] > FORMAT:
            raise InputError(
                f"{folder} has format {document['format']}. Upgrade fairteach to read it."
            )
        format_1 = document["format"] == 1 and not document.keys() & {"checksum", "reading"}
        if not format_1 and document.pop("checksum", None) != _checksum(document):
            raise InputError(
                f"{folder / DOCUMENT} was altered after `fairteach teach` wrote it: its checksum "
                "does not match. Restore it, or teach again."
            )
        if file_hash(folder / ARRAYS) != document["sha256"]:
            raise InputError(f"{folder / ARRAYS} is damaged, or is another model's. Restore it.")
        arrays, columns = load_file(folder / ARRAYS), document["columns"]
        head = arrays.pop("head", None)
        student: Scorer = STUDENTS[document["student"]](**arrays)
        if head is not None:
            student = Head(student, head)
        used = {
            name: Numbers(**how) if isinstance(how, dict) else how
            for name, how in columns["used"].items()
        }
        parts = Columns(used, columns["unused"]), FeatureEncoder(**document["design"])
        model = Model(*parts, student, document["unconstrained"], document.get("favourable", 1))
        if given := document.get("score"):
            ranks = given["ranks"] and Monotone(**given["ranks"])
            model = replace(model, given=GivenScore(given["column"], ranks))
        if calibration := document.get("calibration"):
            model = replace(model, calibration=Monotone(**calibration))
        if format_1:
            numeric = {name: isinstance(how, Numbers) for name, how in used.items()}
            reading = Reading.of_format_1(numeric, document["na"], document["decimal_comma"])
        else:
            reading = Reading.from_json(document["reading"])
        later = document.get("label"), document.get("embedder")
        return cls(model, document["group"], document["compared"], reading, *later)


def _arrays(student: Scorer) -> tuple[str, dict[str, np.ndarray]]:
    """Its key in `STUDENTS`, and its parameters."""
    if isinstance(student, Head):
        kind, arrays = _arrays(student.base)
        return kind, arrays | {"head": student.parameters}
    if isinstance(student, SklearnStudent):
        return "boosted_trees", asdict(Trees.of(student.classifier))
    assert isinstance(student, LogisticStudent)
    return "logistic", {"parameters": student.parameters}


def _checksum(document: dict[str, Any]) -> str:
    """Of the values and their order, which the columns have. Git may change the line endings."""
    return hashlib.sha256(json.dumps(document).encode()).hexdigest()
