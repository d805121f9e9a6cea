"""The fast route's correction: what a whole network does that the linear head does not.

A teacher that has learnt on the head teaches one network. The head's logits then get an offset for
each group and label, such that on the validation images it flags as many as the network does, and
the teacher goes on. The gap is still measured on all of the head's rows, which are many more.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from fairteach.fit.settings import Goal
from fairteach.fit.students import LogisticStudent, Versions, logits
from fairteach.gft.mix.search import SearchResult, search
from fairteach.gft.policy.engines import by_policy
from fairteach.gft.policy.teacher import LinearTeacher
from fairteach.gft.settings import NetworkSettings, SearchSettings, TeacherSettings
from fairteach.gft.students import (
    ImageVersions,
    NetworkStudent,
    Steps,
    by_mix,
    new_network,
    predict,
    train_epochs,
)
from fairteach.metrics.criteria import confusion, error_rate, gap
from fairteach.training.device import Compute
from fairteach.training.tensors import Pixels

MAX_OFFSET = 4.0  # in logits, either way
log = logging.getLogger(__name__)


def matching_offset(head: np.ndarray, network: np.ndarray) -> float:
    """Find what to add to the `head`'s logits for it to flag as many rows as the `network`.

    Rows near the threshold count in part: the fewer the rows, the wider that margin.
    """
    width = 1.5 / len(head) ** (1 / 3)

    def surplus(offset: float) -> float:
        return float(expit((head + offset) / width).mean() - expit(network / width).mean())

    if surplus(-MAX_OFFSET) * surplus(MAX_OFFSET) >= 0:
        return -MAX_OFFSET * float(np.sign(surplus(0)))
    return brentq(surplus, -MAX_OFFSET, MAX_OFFSET)


@dataclass(frozen=True)
class Calibration:
    """All that is needed to compare the head with a whole network that has the same teacher."""

    rounds: int
    """How many times a teacher is calibrated."""
    head: Versions
    """Frozen features. The last rows are those of the `validation` images."""
    train: ImageVersions
    validation: Pixels
    student: NetworkSettings
    goal: Goal
    compute: Compute
    seed: int

    def offsets(
        self, weights: np.ndarray, make_steps: Callable[[NetworkStudent], Steps]
    ) -> np.ndarray:
        """Teach one network, and return the [group, label] offsets that make the head match it.

        `weights` are the head's parameters. `make_steps` gives the steps of the head's teacher.
        """
        network = new_network(self.student.network, self.train.real, self.seed)
        student = NetworkStudent(network, self.student, self.compute)
        train_epochs(student, make_steps(student), np.arange(len(self.train)), self.seed)
        network_logit = predict(network, self.validation, self.compute)[:, 0].astype(float)

        rows = self.head.take(np.arange(len(self.head))[-len(self.validation) :])
        counts = confusion(rows.label, network_logit > 0, rows.group, rows.n_groups)
        log.info(
            "calibrating on a network with a validation error of %.1f %%, gap %.3f",
            100 * error_rate(counts),
            gap(counts, self.goal.criterion),
        )

        head_logit = logits(weights, rows.real)
        offsets = np.zeros((rows.n_groups, 2))
        for group, label in np.ndindex(offsets.shape):
            in_cell = (rows.group == group) & (rows.label == label)
            offsets[group, label] = matching_offset(head_logit[in_cell], network_logit[in_cell])
        return offsets


def calibrated_search(
    calibration: Calibration, settings: SearchSettings, *, l2: float, swap: bool
) -> SearchResult[LogisticStudent]:
    """Find the best mix for the head, and search again after each calibration."""
    search_head = partial(
        search,
        calibration.head,
        calibration.goal,
        settings,
        l2=l2,
        seed=calibration.seed,
        swap=swap,
    )
    result = search_head()
    for _ in range(calibration.rounds):
        make_steps = partial(by_mix, versions=calibration.train, mix=result.mix)
        offsets = calibration.offsets(result.student.parameters, make_steps)
        result = search_head(offsets=offsets, near=result.mix)
    return result


class CalibratedTeacher(LinearTeacher):
    """The head's teacher, which is calibrated at even intervals between pairs of episodes."""

    def __init__(self, calibration: Calibration, settings: TeacherSettings) -> None:
        n_validation = len(calibration.validation)
        super().__init__(
            calibration.head, n_validation, settings, calibration.goal, calibration.seed
        )
        self.calibration = calibration
        stages = calibration.rounds + 1
        starts = [settings.episodes * stage // stages for stage in range(1, stages)]
        self.calibrate_before = {start - start % 2 for start in starts}  # never within a pair

    def _episode(self, episode: int) -> None:
        if episode in self.calibrate_before:
            # The head to match is that of the policy itself, and not of an exploring one.
            self._teach(self.policy, np.random.default_rng(self.calibration.seed))
            self.history["offsets"] = self.calibration.offsets(self.student, self._steps)
        super()._episode(episode)

    def _steps(self, student: NetworkStudent) -> Steps:
        return by_policy(student, self.calibration.train, self.policy, self.goal.criterion)
