"""The fast route's last step: a teacher teaches the last layer of its own network again.

A whole network does not answer to a teacher quite as the linear head did on which that learnt. The
network's last layer is a linear head too, so what the teacher sees of it is what new images get.
The layer learns from the training images, and is judged on validation images, which the network
has not seen.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import nn

from fairteach.data.table import Table
from fairteach.fit.settings import Goal
from fairteach.fit.students import Versions, logits
from fairteach.gft.mix.search import search
from fairteach.gft.policy.teacher import LinearTeacher, target_gap
from fairteach.gft.settings import SearchSettings, TeacherSettings
from fairteach.gft.students import FEATURES, ImageVersions, predict, predict_versions
from fairteach.metrics.criteria import confusion, error_rate, gap
from fairteach.training.device import Compute, seed_for
from fairteach.training.tensors import Pixels

LEAST_SPREAD = 0.01  # of the widest feature's, so that a nearly dead unit is not magnified
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class CalibrationSettings:
    """The settings of a run that a calibration needs, under their names there."""

    calibrations: int
    head_rows: int
    goal: Goal
    gft: TeacherSettings
    gft_tuned: SearchSettings
    l2: float


@dataclass(frozen=True)
class LastLayer:
    """A network's last layer as a logistic student, on a few standardised features."""

    layer: nn.Linear
    to_features: nn.Linear
    """From what the layer takes, to those features."""
    known: Versions
    """The training images' features, and then those of the validation images."""
    n_validation: int
    validation_logits: np.ndarray
    """The layer's own, as it was first taught."""

    @classmethod
    def of(
        cls,
        network: nn.Sequential,
        train: ImageVersions,
        validation: tuple[Table, Pixels],
        max_rows: int,
        compute: Compute,
    ) -> Self:
        """Take the features of the validation images, and of up to `max_rows` training images."""
        body, layer = network
        assert isinstance(layer, nn.Linear)
        rows, images = validation
        inputs = predict(body, images, compute)
        weights = layer.weight.detach().cpu().numpy()[0]
        to_features = _standardiser(inputs, weights).to(compute.device)
        features = nn.Sequential(body, to_features)

        seed_for(compute.device, 0)  # for mirroring, also after a job has resumed
        chosen = np.sort(np.random.default_rng(0).permutation(len(train))[:max_rows])
        of_train = predict_versions(features, train, chosen, compute).transpose(1, 0, 2)
        of_validation = predict(features, images, compute)[:, None].repeat(train.n_groups, 1)
        known = Versions(
            np.concatenate([of_train, of_validation]).astype(float),
            np.concatenate([train.label.cpu().numpy()[chosen], rows.label]),
            np.concatenate([train.group.cpu().numpy()[chosen], rows.group]),
        )
        return cls(layer, to_features, known, len(rows), inputs @ weights + layer.bias.item())

    @property
    def train(self) -> Versions:
        """The rows that a new layer learns from."""
        return self.known.take(np.arange(len(self.known) - self.n_validation))

    @property
    def validation(self) -> Versions:
        """The rows that judge it."""
        return self.known.take(np.arange(-self.n_validation, 0))

    def counts(self, student: np.ndarray | None = None) -> np.ndarray:
        """Count a student's predictions on the validation images, or the first layer's."""
        rows = self.validation
        logit = self.validation_logits if student is None else logits(student, rows.real)
        return confusion(rows.label, logit > 0, rows.group, rows.n_groups)

    @torch.no_grad()
    def become(self, student: np.ndarray) -> None:
        """Give the network's layer the weights with which it computes this student's logit."""
        parameters = torch.tensor(student).to(self.layer.weight)
        self.layer.weight.copy_(parameters[:-1] @ self.to_features.weight)
        self.layer.bias.copy_(parameters[:-1] @ self.to_features.bias + parameters[-1])


def _standardiser(inputs: np.ndarray, weights: np.ndarray) -> nn.Linear:
    """Build the map from a layer's inputs to standardised features.

    Of a wide layer, such as VGG's, it keeps the layer's own logit and the main components.
    """
    centre = inputs.mean(0)
    axes = np.eye(len(centre), dtype=np.float32)
    if len(centre) > FEATURES:
        from sklearn.utils.extmath import randomized_svd  # takes a second to import

        _, _, components = randomized_svd(inputs - centre, FEATURES - 1, random_state=0)
        axes = np.vstack([weights, components])
    spreads = (inputs @ axes.T).std(0)
    axes /= spreads.clip(LEAST_SPREAD * (spreads.max() or 1))[:, None]
    linear = nn.Linear(len(centre), len(axes))
    linear.load_state_dict({"weight": torch.tensor(axes), "bias": torch.tensor(-axes @ centre)})
    return linear


Reteach = Callable[[LastLayer, int], np.ndarray]
"""Teaches a new last layer with a seed, and returns its parameters."""


def by_policy_again(policy: nn.Sequential, settings: CalibrationSettings) -> Reteach:
    """Have the paper's teacher go on learning, with the last layer as its student."""
    gft = replace(settings.gft, reward_rows="validation")

    def reteach(last: LastLayer, seed: int) -> np.ndarray:
        teacher = LinearTeacher(last.known, last.n_validation, gft, settings.goal, seed)
        teacher.policy.load_state_dict(policy.state_dict())
        teacher.learn()
        return teacher.student

    return reteach


def by_search_again(settings: CalibrationSettings, *, swap: bool) -> Reteach:
    """Search for the last layer's own mix, with the same target as the paper's teacher has."""
    plain_search = replace(settings.gft_tuned, caution=0, evenness=0)

    def reteach(last: LastLayer, seed: int) -> np.ndarray:
        goal = replace(settings.goal, max_gap=_target(last, settings))
        best = search(
            last.train,
            goal,
            plain_search,
            l2=settings.l2,
            seed=seed,
            swap=swap,
            held_out=last.validation,
        )
        return best.student.parameters

    return reteach


def calibrate(last: LastLayer, reteach: Reteach, settings: CalibrationSettings, seed: int) -> None:
    """Teach the layer again, `calibrations` times, and keep the best of those and the first.

    The best has the least validation error, with the search's penalty on a gap above the target.
    """
    goal = settings.goal
    target = _target(last, settings)

    def cost(student: np.ndarray | None) -> float:
        counts = last.counts(student)
        error = float(error_rate(counts, goal.objective))
        student_gap = float(gap(counts, goal.criterion))
        name = "as first taught" if student is None else "taught again"
        log.info("%s: validation error %.1f %%, gap %.3f", name, 100 * error, student_gap)
        return error + settings.gft_tuned.penalty * max(student_gap - target, 0)

    students = [reteach(last, seed + attempt) for attempt in range(settings.calibrations)]
    best = min([None, *students], key=cost)
    if best is not None:
        last.become(best)


def _target(last: LastLayer, settings: CalibrationSettings) -> float:
    return target_gap(last.counts(), settings.goal, settings.gft.caution)
