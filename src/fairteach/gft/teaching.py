"""The paper's methods on a table in memory, each as one function with default settings.

This is the module through which the toolkit reaches the paper. The defaults equal those of the
pipeline's `default` preset, so that both give the same model.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from fairteach.data.table import Table
from fairteach.fit import cautions
from fairteach.fit.basis import FEWER_FOLDS, Progress
from fairteach.fit.calibration import log_odds
from fairteach.fit.fitting import Fit, Lesson, TrainingSet, in_order
from fairteach.fit.model import Model
from fairteach.fit.settings import L2, Goal
from fairteach.fit.students import LogisticStudent, Student, Versions, label_weights
from fairteach.gft.generator.tables import NeuralGenerator
from fairteach.gft.mix.refitting import MixSearch
from fairteach.gft.settings import (
    AdversarySettings,
    FinetuneSettings,
    GeneratorSettings,
    PairedSettings,
    PublishedSettings,
    RefitSettings,
    SearchSettings,
    SgdSettings,
    TableAdditions,
    TableWeights,
    TeacherSettings,
)
from fairteach.metrics.intervals import deal_folds
from fairteach.training.checkpoints import Checkpointer, no_checkpoints

if TYPE_CHECKING:
    from fairteach.gft.policy.teacher import LinearTeacher


@dataclass(frozen=True, kw_only=True)
class TeachingSettings:
    """All settings of the generator and the two teachers, for tables.

    The fields have the names of the sections of `params.yaml`.
    """

    generator: GeneratorSettings
    adversary: AdversarySettings
    finetune: FinetuneSettings
    gft: TeacherSettings
    gft_tuned: SearchSettings
    refits: RefitSettings


DEFAULTS = TeachingSettings(
    generator=GeneratorSettings(
        epochs=40,
        steps_per_epoch=12,
        batch_size=256,
        learning_rate=0.004,
        noise=0.2,
        latent="auto",
        hidden=64,
        weights=TableWeights(
            kl=1.0,
            wgan=1.0,
            gradient_penalty=10.0,
            attribute=0.05,
            l2=1e-5,
            proximity=0.5,
            categorical=0.3,
            mmd=200.0,
        ),
        additions=TableAdditions(
            add_difference=True,
            critic_sees_group=True,
            head_sees_only_real=False,
            anneal=True,
            rank_normalise=True,
            encoder_sees_group=True,
            keep_category_noise=True,
        ),
    ),
    adversary=AdversarySettings(epochs=10, learning_rate=0.02),
    finetune=FinetuneSettings(
        epochs=20, learning_rate=0.001, mutual_information=20.0, egt="none", egt_weight=1.0
    ),
    gft=TeacherSettings(
        estimator="paired",
        episodes=400,
        hidden=15,
        fairness_weight="auto",
        epsilon=0.1,
        caution=1.0,
        error_weight=0.0,
        floor_gap=False,
        reward_rows="known",
        paired=PairedSettings(noise=0.2, learning_rate=0.06),
        learning_rate=0.001,
        decay_at=[0.9],
        baseline_decay=0.9,
        published=PublishedSettings(episodes=500, epochs=20, fairness_weight=0.01, epsilon=0.01),
        engine="kernel",
        student=SgdSettings(
            learning_rate=0.1, decay_at=[0.5, 0.75], epochs=10, batch_size=64, momentum=0.9
        ),
    ),
    gft_tuned=SearchSettings(
        generations=30,
        population=128,
        penalty=0.5,
        caution=2.0,
        evenness=0.0,
        warm_up=5,
        converged=0.0002,
    ),
    refits=RefitSettings(rounds=6, folds=3, step_cost=0.01),
)


def make_versions(
    rows: Table, seed: int, settings: TeachingSettings | None = None
) -> list[pd.DataFrame]:
    """Train the paper's generator on `rows`, and return every row as it would be in each group.

    The caller's torch random state and number of threads are left as they were.

    Parameters
    ----------
    rows : Table
        The training rows, with no missing values.
    seed : int
        The seed of the networks, the batches and the counterfactuals' noise.
    settings : TeachingSettings, optional
        By default, `DEFAULTS`.

    Returns
    -------
    list of DataFrame
        One frame for each of `rows.groups`. In its own group, a row is the real one.
    """
    settings = settings or DEFAULTS
    with _isolated_torch_state():
        generator = NeuralGenerator.untrained(rows, settings.generator, seed)
        generator.train(rows, settings.adversary, settings.finetune, seed)
        return generator.versions(rows, seed)


def teach_by_mix(
    student: Student,
    versions: Versions,
    goal: Goal,
    *,
    l2: float,
    seed: int,
    settings: TeachingSettings | None = None,
) -> MixSearch:
    """Set up the search for the weights of the versions that make `student` meet `goal`.

    Parameters
    ----------
    student : Student
        The untrained student. It must take sample weights.
    versions : Versions
        The encoded rows in every group.
    goal : Goal
        The criterion, the tolerance and the objective.
    l2 : float
        The ridge penalty of the logistic stand-in for a student that is not logistic.
    seed : int
        The seed of the search and of the folds.
    settings : TeachingSettings, optional
        By default, `DEFAULTS`.

    Returns
    -------
    MixSearch
        Its `teach` runs the search, at the goal's tolerance or at another.
    """
    settings = settings or DEFAULTS
    return MixSearch(student, versions, goal, settings.gft_tuned, settings.refits, l2, seed)


def teach_by_policy(
    versions: Versions,
    n_validation: int,
    goal: Goal,
    *,
    seed: int,
    settings: TeachingSettings | None = None,
    checkpointer: Checkpointer = no_checkpoints,
) -> "LinearTeacher":
    """Train the paper's teacher (§4.4), whose students are logistic regressions.

    The caller's torch random state and number of threads are left as they were.

    Parameters
    ----------
    versions : Versions
        The encoded rows in every group.
    n_validation : int
        How many of the last rows are held out from the students.
    goal : Goal
        The criterion and the tolerance.
    seed : int
        The seed of the policy and of every episode.
    settings : TeachingSettings, optional
        By default, `DEFAULTS`.
    checkpointer : Checkpointer, optional
        Saves and resumes the episodes.

    Returns
    -------
    LinearTeacher
        The trained teacher. Its `student` is that of the last episode.
    """
    from fairteach.gft.policy.teacher import LinearTeacher  # nothing else here needs numba

    settings = settings or DEFAULTS
    with _isolated_torch_state():
        teacher = LinearTeacher(versions, n_validation, settings.gft, goal, seed)
        teacher.learn(checkpointer)
    return teacher


@contextmanager
def _isolated_torch_state() -> Iterator[None]:
    """Run on one thread with gradients on, and then restore the threads and the random state."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)


class MixFit(Fit):
    """A fit by the teacher `mix`, which weighs real rows and their counterfactuals."""

    def __init__(self, lesson: Lesson, student: Student, seed: int, progress: Progress) -> None:
        self._lesson = lesson
        self.rows = lesson.rows
        progress(f"Training the generator on {len(self.rows):,} rows", 0, 1)
        self.versions = make_versions(self.rows, seed)
        encoder = lesson.untrained.encoder
        free = lesson.codes < 0
        others = encoder.matrix(lesson.features[free], lesson.codes[free])
        self._encoded = replace(
            Versions.build(self.rows, self.versions, encoder),
            others=(others, lesson.label[free].to_numpy()),
        )

        progress("Searching for the best mix", 0, 1)
        self._search = teach_by_mix(student, self._encoded, lesson.goal, l2=L2, seed=seed)
        taught = self._search.teach()
        if lesson.needs_balance(taught.counts):
            self._search = replace(
                self._search, goal=replace(lesson.goal, objective="balanced_error")
            )
            taught = self._search.teach()
        self.model = lesson.model(
            taught.student, self._logits(taught.student, taught.mix), self.rows.label
        )
        self.plain = replace(lesson.untrained, student=self._search.untaught())
        self.counts = taught.counts
        flags = self.model.student.scores(self._encoded.real) > 0.5
        self.design_effects = lesson.sampling.take(~free).rate_effects(
            flags, self.rows.label, self.rows.group, self.rows.n_groups
        )
        self.objective = self._search.goal.objective
        self.warnings = cautions.shortcomings(
            taught.counts, self._search.untaught_counts(), self.rows.groups, self._search.goal
        )
        self.suits = "student"
        self._weights = taught.mix
        self.mix = taught.mix[:, lesson.kind.orient(np.arange(2))]

    def at(self, max_gap: float) -> Model:
        with threadpool_limits(1):
            return replace(self._lesson.untrained, student=self._search.teach(max_gap).student)

    def counts_at(self, max_gap: float) -> np.ndarray:
        with threadpool_limits(1):
            return self._search.teach(max_gap).counts

    def unlimited(self) -> Model:
        goal = self._search.goal
        return self.at(goal.widest_gap) if goal.limits_gap else self.model

    def training_set(self) -> TrainingSet:
        lesson = self._lesson
        by_row = self._weights[self.rows.group, self.rows.label]
        parts = [
            lesson.weighted(version, self.rows.groups[code], by_row[:, code])
            for code, version in enumerate(self.versions)
        ]
        free = lesson.codes < 0
        weights = label_weights(self._weights, self.rows.cell_sizes)[lesson.label[free]]
        parts.append(lesson.weighted(lesson.features[free], lesson.group[free], weights))
        return in_order(parts)

    def _logits(self, student: Student, mix: np.ndarray) -> np.ndarray:
        """Give the training rows' logits, cross-fitted if the student could overfit them."""
        versions = self._encoded
        if isinstance(student, LogisticStudent):
            return log_odds(student.scores(versions.real))
        folds = deal_folds(len(versions), FEWER_FOLDS, 0, strata=[versions.label, versions.group])
        scores = np.empty(len(versions))
        for fold in np.unique(folds):
            held_out = folds == fold
            fitted = student.fit(versions.take(~held_out), mix)
            scores[held_out] = fitted.scores(versions.real[held_out])
        return log_odds(scores)
