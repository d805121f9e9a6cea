"""What is true of one run, in the words of its captions."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from fairteach.baselines.registry import METHODS, TUNED
from fairteach.embeddings.weights import UNTRAINED
from fairteach.metrics.criteria import Criterion
from fairteach.metrics.intervals import FEWEST, Interval
from fairteach.pipeline.evaluation.claims import short_name
from fairteach.report.text import listed, with_interval

# The marks that a gap may carry.
NEARLY_CONSTANT = "nearly constant"
MISSED = "tolerance missed"

NETWORKS = {"small_cnn": "a small CNN", "vgg16": "VGG-16"}


def join_sentences(*sentences: str) -> str:
    """Make one caption of the sentences that are not empty."""
    return " ".join(sentence for sentence in sentences if sentence)


@dataclass(frozen=True)
class About:
    """What every table and figure of a data set must say of its run.

    It is stored as `tables/<dataset>-about.json`. A sentence that does not apply is empty.

    Parameters
    ----------
    title, preset : str
        The data set's title, and the preset of the run.
    criterion : str
        What the gap measures.
    rows : int
        How many rows or images were used.
    subset_of : int, optional
        How many there are, if the run used only some.
    images : dict, optional
        Their `side`, the student's `network` and `epochs`, `gft`'s `route`, and the `judge`.
    missed : int
        For how many seeds the tuned mix did not meet its tolerance while it was searched for.
    objective : {"error", "balanced_error"}
        What the error measures.
    titles : dict
        The titles of the entries under `methods:`.
    seeds : int
        How many seeds there were.
    max_gap : float, optional
        The data set's tolerance.
    constant : Interval, optional
        The test error of the commoner training label. An old run did not store it.
    nearly_constant : dict
        For how many seeds a method is nearly constant, if it ever is.
    tolerances : dict
        What each method of the table was asked for, if it has a tolerance.
    """

    title: str
    preset: str
    criterion: Criterion
    rows: int
    subset_of: int | None = None
    images: dict[str, Any] | None = None
    missed: int = 0
    objective: str = "error"
    titles: dict[str, str] = field(default_factory=dict)
    seeds: int = 1
    max_gap: float | None = None
    constant: Interval | None = None
    nearly_constant: dict[str, int] = field(default_factory=dict)
    tolerances: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read the file that `write` wrote."""
        fields = json.loads(path.read_text())
        if fields.get("constant") is not None:
            fields["constant"] = Interval(*np.array(fields["constant"], float))
        return cls(**fields)

    def write(self, path: Path) -> None:
        """Write the fields as JSON, in which an unknown end of an interval is null."""
        fields = asdict(self)
        if self.constant is not None:
            fields["constant"] = [None if np.isnan(part) else part for part in self.constant]
        path.write_text(json.dumps(fields, indent=2) + "\n")

    def title_of(self, method: str) -> str:
        """Give a method's title, whether it is ours or the user's."""
        return self.titles.get(method) or METHODS[method].title

    @property
    def error_name(self) -> str:
        """The objective within a sentence."""
        return self.objective.replace("_", " ")

    @property
    def error_column(self) -> str:
        """The heading of a column of errors."""
        return f"{self.error_name.capitalize()} %"

    @property
    def label(self) -> str:
        """The data set and the preset, with which every caption starts."""
        subset = f" (a subset: {self.rows:,} of {self.subset_of:,})" if self.subset_of else ""
        size = f", {self.images['side']} pixels" if self.images else ""
        return f"{self.title}{subset}, {self.preset} preset{size}"

    @property
    def repeat(self) -> str:
        """What one repetition is called. Images have one split, so only their seed varies."""
        return "seed" if self.images else "split"

    @property
    def repeats(self) -> str:
        """The repetitions, as in "10 splits"."""
        return f"{self.seeds} {self.repeat}s" if self.seeds > 1 else f"one {self.repeat}"

    @property
    def averaged(self) -> str:
        """What a value is, as in "mean of 10 splits"."""
        return f"mean of {self.repeats}" if self.seeds > 1 else self.repeats

    @property
    def has_intervals(self) -> bool:
        """Whether there are enough seeds for an interval."""
        return self.seeds >= FEWEST

    @property
    def with_intervals(self) -> str:
        """What a value is, and whether it has an interval."""
        if not self.has_intervals:
            return f"{self.averaged}, too few for intervals"
        return f"{self.averaged}, with 95 % intervals"

    @property
    def judge_name(self) -> str:
        """The backbone that judges counterfactual images, within a sentence."""
        name = (self.images or {}).get("judge", "a backbone")
        return "an untrained backbone, which is no real judge" if name == UNTRAINED else name

    @property
    def teaching(self) -> str:
        """The sentences on how a student of images was taught."""
        if not self.images:
            return ""
        network = NETWORKS[self.images["network"]]
        epochs = f"{self.images['epochs']} epochs" if self.images["epochs"] != 1 else "one epoch"
        fast = "GFT and the tuned mixes" if self.images["route"] == "fast" else "The tuned mixes"
        words = (
            f"The student is {network}, taught for {epochs}. {fast} take the fast route: they "
            "learn on a linear head over frozen features, then teach the whole network. Direct "
            "teaching, reweighing on the ensemble and the thresholds share cross-fitted networks."
        )
        if self.has_intervals:
            words += " Intervals cover both the seeds and the choice of test images."
        return words

    def plain_error_note(self, methods: Iterable[str]) -> str:
        """Name those of `methods` that ignore the objective: fixed mixes, the paper's teacher."""
        names = []
        for name in methods:
            if name in METHODS and (METHODS[name].mix or METHODS[name].teacher == "policy"):
                names.append(short_name(name))
        if self.objective == "error" or not names:
            return ""
        return f"Trained for plain error, and not for {self.error_name}: {listed(names)}."

    def constant_lines(self, first_column: str = "Method") -> list[dict[str, str]]:
        """Give the constant predictor's line for the end of a table, if the run stored it."""
        if self.constant is None:
            return []
        error = with_interval(self.constant, percent=True)
        return [{first_column: "Constant predictor", self.error_column: error, "Gap": "0.000"}]

    @property
    def constant_note(self) -> str:
        """The constant predictor's error, for a table that has no line for each method."""
        if self.constant is None:
            return ""
        error = f"{100 * self.constant.value:.2f} % {self.error_name}"
        return f"The constant predictor, the commoner training label, has no gap and {error}."

    def marks(self, method: str, gap: float) -> list[str]:
        """List the reasons why a method's gap is less good than it may look."""
        marks = []
        if n_seeds := self.nearly_constant.get(method, 0):
            how_often = f" for {n_seeds} of {self.repeats}" if n_seeds < self.seeds else ""
            marks.append(NEARLY_CONSTANT + how_often)
        is_fixed_mix = method in METHODS and METHODS[method].mix  # which has no tolerance
        missed_on_test = self.max_gap is not None and gap > self.max_gap and not is_fixed_mix
        missed_in_search = method == TUNED and self.missed > 0
        if missed_on_test or missed_in_search:
            marks.append(MISSED)
        return marks

    def explain(self, marks: list[str]) -> str:
        """Say what the constant predictor is, and what the `marks` of a table mean."""
        sentences = []
        if self.constant is not None:
            sentences.append("The constant predictor always gives the commoner training label.")
        if any(mark.startswith(NEARLY_CONSTANT) for mark in marks):
            sentences.append(
                "Nearly constant: the rarer prediction is under a quarter as common as the rarer "
                "label, so a small gap says little."
            )
        if MISSED in marks and self.max_gap is not None:
            sentences.append(
                f"Tolerance missed: the test gap is above max_gap, {self.max_gap:g}, if perhaps "
                "only by chance. Fixed mixes have no tolerance."
            )
        if MISSED in marks and self.missed:
            sentences.append(
                "The tuned mix is marked since its search did not reach max_gap on the rows that "
                f"it learnt from ({self.missed} of {self.seeds})."
            )
        return " ".join(sentences)
