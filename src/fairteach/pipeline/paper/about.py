"""What is true of one run, in the words of its captions."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from fairteach.baselines.registry import METHODS, TUNED
from fairteach.metrics.classification import Criterion
from fairteach.metrics.intervals import FEWEST, Interval
from fairteach.pipeline.evaluation.claims import short_name
from fairteach.report.text import listed, with_interval

NEARLY_CONSTANT, MISSED = "nearly constant", "tolerance missed"


@dataclass(frozen=True)
class About:
    """What every table and figure of a data set must say of its run."""

    title: str
    preset: str
    criterion: Criterion
    rows: int
    subset_of: int | None = None
    images: dict[str, Any] | None = None
    """Their `side`, the student's `network` and `epochs`, `gft`'s `route`, and the `judge`."""
    missed: int = 0
    """For how many seeds the tuned mix did not meet its tolerance while it was searched for."""
    objective: str = "error"
    titles: dict[str, str] = field(default_factory=dict)
    """Those of the entries under `methods:`."""
    seeds: int = 1
    max_gap: float | None = None
    constant: list[float | None] | None = None
    """The test error of the commoner training label, and the ends of its interval."""
    nearly_constant: dict[str, int] = field(default_factory=dict)
    """For how many seeds a method is."""
    tolerances: dict[str, str] = field(default_factory=dict)
    """What each method that has one was asked for, in the table."""

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(**json.loads(path.read_text()))

    def title_of(self, method: str) -> str:
        return self.titles.get(method) or METHODS[method].title

    @property
    def error_name(self) -> str:
        return self.objective.replace("_", " ")

    @property
    def error_column(self) -> str:
        return f"{self.error_name.capitalize()} %"

    @property
    def label(self) -> str:
        subset = f" (a subset: {self.rows:,} of {self.subset_of:,})" if self.subset_of else ""
        size = f", {self.images['side']} pixels" if self.images else ""
        return f"{self.title}{subset}, {self.preset} preset{size}"

    @property
    def repeat(self) -> str:
        return "seed" if self.images else "split"

    @property
    def repeats(self) -> str:
        return f"{self.seeds} {self.repeat}s" if self.seeds > 1 else f"one {self.repeat}"

    @property
    def averaged(self) -> str:
        return f"mean of {self.repeats}" if self.seeds > 1 else self.repeats

    @property
    def with_intervals(self) -> str:
        if self.seeds < FEWEST:
            return f"{self.averaged}, too few for intervals"
        return f"{self.averaged}, with 95 % intervals"

    @property
    def teaching(self) -> str:
        if not self.images:
            return ""
        network = {"small_cnn": "a small CNN", "vgg16": "VGG-16"}[self.images["network"]]
        epochs = f"{self.images['epochs']} epochs" if self.images["epochs"] != 1 else "one epoch"
        fast = "GFT and the tuned mixes" if self.images["route"] == "fast" else "The tuned mixes"
        said = (
            f"The student is {network}, taught for {epochs}. {fast} take the fast route: they "
            "learn on a linear head over frozen features, then teach the whole network."
        )
        if self.seeds >= FEWEST:
            said += " Intervals cover both the seeds and the choice of test images."
        return said

    def plain_error_note(self, methods: Iterable[str]) -> str:
        """Fixed mixes and the paper's teacher do not follow a data set's objective."""
        ours = {key: METHODS[key] for key in methods if key in METHODS}
        plain = [short_name(key) for key, m in ours.items() if m.mix or m.teacher == "policy"]
        if self.objective == "error" or not plain:
            return ""
        return f"Trained for plain error, and not for {self.error_name}: {listed(plain)}."

    def constant_lines(self, first_column: str = "Method") -> list[dict[str, str]]:
        """The last line of a table. It is missing if the run did not store it."""
        if self.constant is None:
            return []
        error = with_interval(Interval(*np.array(self.constant, float)), percent=True)
        return [{first_column: "Constant predictor", self.error_column: error, "Gap": "0.000"}]

    @property
    def constant_note(self) -> str:
        """For the caption of a table that has no line for each method."""
        if self.constant is None:
            return ""
        error = f"{100 * np.array(self.constant, float)[0]:.2f} % {self.error_name}"
        return f" The constant predictor, the commoner training label, has no gap and {error}."

    def marks(self, method: str, gap: float) -> list[str]:
        """Why a method's gap is less good than it may look. A fixed mix has no tolerance."""
        marks = []
        if seeds := self.nearly_constant.get(method, 0):
            some = f" for {seeds} of {self.repeats}" if seeds < self.seeds else ""
            marks.append(NEARLY_CONSTANT + some)
        above = self.max_gap is not None and gap > self.max_gap
        fixed = method in METHODS and METHODS[method].mix
        if (above and not fixed) or (method == TUNED and self.missed):
            marks.append(MISSED)
        return marks

    def explain(self, marks: list[str]) -> str:
        """What the constant predictor is, and what those marks mean that a table has."""
        said = []
        if self.constant is not None:
            said.append("The constant predictor always gives the commoner training label.")
        if any(mark.startswith(NEARLY_CONSTANT) for mark in marks):
            said.append(
                "Nearly constant: the rarer prediction is under a quarter as common as the rarer "
                "label, so a small gap says little."
            )
        if MISSED in marks and self.max_gap is not None:
            said.append(
                f"Tolerance missed: the test gap is above max_gap, {self.max_gap:g}, if perhaps "
                "only by chance. Fixed mixes have no tolerance."
            )
        if MISSED in marks and self.missed:
            said.append(
                f"The tuned mix is marked since its search did not reach max_gap on the rows that "
                f"it learnt from ({self.missed} of {self.seeds})."
            )
        return " ".join(said)
