"""An entry under `methods:` in params.yaml. docs/methods.md explains each key."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field, PositiveInt

from fairteach.fit.settings import StudentName


@dataclass(frozen=True, kw_only=True)
class MethodSettings:
    """All that decides what a method predicts."""

    estimator: str | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    tolerance: str | None = None
    student: StudentName = "logistic"


@dataclass(frozen=True, kw_only=True)
class Point:
    """One fit of an entry. With `aids`, it has the name of a variant in the registry."""

    name: str
    tolerance: float | None = None
    aids: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Resources:
    mem_mb: PositiveInt = 2000
    minutes: PositiveInt = 30
    gpu: Annotated[int, Field(ge=0)] = 0


@dataclass(frozen=True, kw_only=True)
class MethodEntry(MethodSettings):
    predictions: str | None = None
    title: str | None = None
    tolerances: Annotated[list[float], Field(min_length=1)] | None = None
    datasets: list[str] | None = None
    frontier: bool = True
    scores_only: bool = False
    resources: Resources = field(default_factory=Resources)

    def __post_init__(self) -> None:
        if bool(self.estimator) == bool(self.predictions):
            raise ValueError("give `estimator` or `predictions`, and not both")
        if self.estimator and not re.fullmatch(r"\w+(\.\w+)*:\w+", self.estimator):
            raise ValueError("write the estimator as package.module:Class")
