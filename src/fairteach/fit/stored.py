"""A model's stored form, and the migrations from earlier ones. It holds no training row."""

import csv
import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from fairteach.data.columns import OTHER, Columns, FeatureEncoder, Numbers
from fairteach.data.output import whole_folder
from fairteach.data.selection import COMPARISON, ORDERS, UNKNOWN
from fairteach.data.storage import ARRAYS_FILE, DOCUMENT_FILE, Arrays, Container, StoredFormat
from fairteach.errors import InputError
from fairteach.fit.calibration import GivenScore, Monotone
from fairteach.fit.model import Inputs, Model
from fairteach.fit.monitoring import TrainingSummary
from fairteach.fit.priced import PricedRule
from fairteach.fit.students import ByGroup, LogisticStudent, PostProcessed, Scorer, SklearnStudent
from fairteach.fit.trees import Trees, as_arrays
from fairteach.metrics.kinds import LabelKind, ManyClasses, Number
from fairteach.metrics.labels import TwoClasses

MODEL_FILES = {DOCUMENT_FILE, ARRAYS_FILE}
REPORT_FILES = {"heldout.csv", "taught.csv", "report.json", "report.html"}
OUTPUTS = [
    MODEL_FILES,
    MODEL_FILES | {"report.json", "report.html", "curve.csv"},
    MODEL_FILES | REPORT_FILES,
    MODEL_FILES | REPORT_FILES | {"curve.csv"},
]
"""The sets of files that a release has written into a model's folder, which may be replaced."""
FOREIGN = "scikit-learn"
"""The kind of a student that arrays cannot hold. Only a pickle has one, beside the container."""
PRICED = "priced"
"""The kind of every student of many classes, or of a number."""
PLAIN_NUMBER = r"-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?"
OLD_LEARNING_RATE = 0.2  # of the trees in formats 1 and 2
STUDENTS: dict[str, Any] = {"logistic": LogisticStudent, "boosted_trees": Trees}


def save_model(model: Model, folder: Path) -> None:
    """Write a folder with the model alone, whole or not at all."""
    container, foreign = to_container(model)
    if foreign is not None:
        raise InputError(not_storable(foreign))
    with whole_folder(folder, OUTPUTS) as unfinished:
        container.write_folder(unfinished)


def read_model(folder: Path) -> Model:
    """Open the folder of a model, of this release or an earlier one."""
    return from_container(Container.read_folder(folder, FORMAT))


def not_storable(classifier: Any) -> str:
    """Say why a model with this student cannot be saved, and what can be done instead."""
    return (
        f"A model folder holds no code, so it cannot hold a {type(classifier).__name__}. It takes "
        "the default student, scikit-learn's histogram boosting or, of two classes, a "
        "LogisticRegression. Pickle the estimator instead, or mend your model's scores with "
        "teach(score=...)."
    )


def to_container(model: Model) -> tuple[Container, Any]:
    """Give a model's stored form and, if that cannot hold it, its scikit-learn classifier."""
    kind, arrays, foreign = _stored_student(model.student)
    document = {
        "format": FORMAT.current,
        "student": kind,
        "label": model.label,
        "task": model.task,
        **_stored_kind(model.kind),
        "inputs": TypeAdapter(Inputs).dump_python(model.inputs, mode="json"),
        "unconstrained": model.others,
        "columns": asdict(model.columns),
        "design": asdict(model.encoder),
        "score": model.given and asdict(model.given),
        "calibration": model.calibration and asdict(model.calibration),
        "training": model.training and asdict(model.training),
    }
    return Container(document, arrays), foreign


def _stored_student(student: Scorer) -> tuple[str | None, Arrays, Any]:
    if isinstance(student, PricedRule):
        return PRICED, *student.to_arrays()
    base = student.base if isinstance(student, PostProcessed | ByGroup) else student
    kind, arrays = (None, {}) if base is None else _student_arrays(base)
    if isinstance(student, PostProcessed):
        arrays["head"] = student.parameters
    elif isinstance(student, ByGroup):
        arrays["by_group"] = student.parameters
    foreign = base.classifier if kind == FOREIGN and isinstance(base, SklearnStudent) else None
    return kind, arrays, foreign


def _stored_kind(kind: LabelKind) -> dict[str, Any]:
    if isinstance(kind, TwoClasses):
        return {"classes": list(kind.classes), "favourable": kind.favourable}
    return {name: list(values) for name, values in asdict(kind).items()}


def _kind(document: dict[str, Any]) -> LabelKind:
    if document.get("task") == "regression":
        return Number(tuple(document["thresholds"]))
    classes = tuple(document["classes"])
    if document.get("task") == "multiclass":
        return ManyClasses(classes)
    return TwoClasses(document["favourable"], classes)


def from_container(container: Container, foreign: Any = None) -> Model:
    """Rebuild a model from what `to_container` gave, in the current format."""
    document = container.document
    with FORMAT.reading(container.source):
        used = {
            name: Numbers(**use) if isinstance(use, dict) else use
            for name, use in document["columns"]["used"].items()
        }
        return Model(
            columns=Columns(**document["columns"] | {"used": used}),
            encoder=FeatureEncoder(**document["design"]),
            student=_student(document["student"], dict(container.arrays), foreign),
            others=document["unconstrained"],
            kind=_kind(document),
            given=TypeAdapter(GivenScore | None).validate_python(document["score"]),
            calibration=TypeAdapter(Monotone | None).validate_python(document["calibration"]),
            inputs=TypeAdapter(Inputs).validate_python(document["inputs"]),
            label=document["label"],
            training=TypeAdapter(TrainingSummary | None).validate_python(document.get("training")),
        )


def _student(kind: str | None, arrays: Arrays, foreign: Any) -> Scorer:
    """Rebuild a student, and the rule on top of it. A rule for each group may stand alone."""
    if kind == PRICED:
        return PricedRule.from_arrays(arrays, foreign)
    head = arrays.pop("head", None)
    by_group = arrays.pop("by_group", None)
    if kind is None and by_group is not None:
        return ByGroup(by_group)
    base: Scorer = STUDENTS[str(kind)](**arrays) if foreign is None else SklearnStudent(foreign)
    if by_group is not None:
        return ByGroup(by_group, base)
    return base if head is None else PostProcessed(base, head)


def _student_arrays(student: Scorer) -> tuple[str, Arrays]:
    """Give a student's key in `STUDENTS` and its parameters, or else `FOREIGN`."""
    student = as_arrays(student)
    if isinstance(student, LogisticStudent):
        return "logistic", {"parameters": student.parameters}
    if isinstance(student, Trees):
        return "boosted_trees", asdict(student)
    return FOREIGN, {}


def _from_format_1(container: Container) -> Container:
    """Write down how format 1 read its rows.

    It knew numbers and text alone. It took a workbook's 50% as 0.5, and the group 1.10 as 1.1.
    It had no calibration.
    """
    old = container.document
    types = {name: {"kind": "numbers"} for name in _numeric_groups(old)}
    for name, use in old["columns"]["used"].items():
        types[name] = {"kind": "numbers" if isinstance(use, dict) else "text"}
    reading = {
        "dialect": {"na": old["na"]},
        "types": types,
        "decimal_comma": old["decimal_comma"],
        "format_1": True,
    }
    return replace(container, document=old | {"reading": reading})


def _numeric_groups(document: dict[str, Any]) -> list[str]:
    """Name the group's columns that held numbers, going by the names of the groups."""
    names = [*document["design"]["groups"], *document["unconstrained"]]
    names = [name for name in names if name != UNKNOWN]
    expressions = document["group"]
    parts = list(csv.reader(names)) if len(expressions) > 1 else [[name] for name in names]
    columns = []
    for expression, values in zip(expressions, zip(*parts, strict=True), strict=True):
        comparison = COMPARISON.fullmatch(expression.strip())
        if all(re.fullmatch(PLAIN_NUMBER, value) for value in values):
            columns.append(expression)
        elif comparison and expression in values and comparison[2] not in ORDERS:
            has_text = comparison[1].casefold() in map(str.casefold, document["compared"])
            if not has_text:
                columns.append(comparison[1])
    return columns


def _from_format_2(container: Container) -> Container:
    """Gather how rows are read under `inputs`, and make the image a column like any other."""
    old = container.document
    as_today = not old["reading"]["format_1"]
    conventions = {
        "dialect": old["reading"]["dialect"],
        "percent_as_shown": as_today,
        "tidy": as_today,
    }
    inputs = {
        "reading": old["reading"] | {"conventions": conventions},
        "groups": old["group"],
        "compared": old["compared"],
    }
    absent = {"label": None, "favourable": 1, "score": None, "calibration": None}
    document: dict[str, Any] = absent | old | {"classes": [0, 1], "inputs": inputs}
    if old.get("embedder"):
        inputs["embedded"] = {"file": old["embedder"] | {"content": "image"}}
        document["columns"] = {key: _as_parts_of_file(part) for key, part in old["columns"].items()}
        moments = {key: _as_parts_of_file(old["design"][key]) for key in ("mean", "scale")}
        document["design"] = old["design"] | moments
    missing, rare = _known_shares(document)
    inputs["reading"]["missing"] = missing
    document["columns"] = document["columns"] | {"rare": rare}
    return replace(container, document=document, arrays=_with_mean_values(container.arrays))


def _with_mean_values(arrays: Arrays) -> Arrays:
    """Give the splits of trees the mean of the leaves below them.

    No counts of rows were stored. But a split kept the value that it would have had as a leaf,
    before the learning rate, and that is the mean with the rows weighted as boosting weighs them.
    """
    if "roots" not in arrays:
        return arrays
    is_leaf = arrays["left"] == np.arange(len(arrays["left"]))
    return arrays | {"value": arrays["value"] * np.where(is_leaf, 1, OLD_LEARNING_RATE)}


def _known_shares(document: dict[str, Any]) -> tuple[dict[str, float], dict[str, float]]:
    """Find the columns that had next to no missing values, and those with no rare category.

    Format 2 stored no shares, but it has a flag or a category for each that was above zero.
    """
    missing = {}
    rare = {}
    for name, use in document["columns"]["used"].items():
        is_text = isinstance(use, list)
        if not (UNKNOWN in use if is_text else use["flag"]):
            missing[name] = 0.0
        if is_text and OTHER not in document["design"]["categories"].get(name, [OTHER]):
            rare[name] = 0.0
    return missing, rare


def _as_parts_of_file(by_feature: dict[str, Any]) -> dict[str, Any]:
    return {f"file[{name.removeprefix('embedding ')}]": each for name, each in by_feature.items()}


FORMAT = StoredFormat(
    migrations=[_from_format_1, _from_format_2],
    damaged="{source} is damaged ({error!r}). Restore it, or teach again.",
)
