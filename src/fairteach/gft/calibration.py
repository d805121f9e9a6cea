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
from fairteach.gft.students import ImageVersions, NetworkStudent, new_network
from fairteach.gft.training import Steps, by_mix, predict, train_epochs
from fairteach.metrics.classification import confusion, error_rate, gap
from fairteach.training.device import Compute
from fairteach.training.pixels import Pixels

REACH = 4.0  # the largest offset, in logits
log = logging.getLogger(__name__)


def matching_offset(head: np.ndarray, network: np.ndarray) -> float:
    """What must be added to the `head`'s logits for it to flag as many rows as the `network`.

    Rows near the threshold count in part: the fewer the rows, the wider that margin.
    """
    width = 1.5 / len(head) ** (1 / 3)

    def surplus(offset: float) -> float:
        return float(expit((head + offset) / width).mean() - expit(network / width).mean())

    if surplus(-REACH) * surplus(REACH) >= 0:
        return -REACH * float(np.sign(surplus(0)))
    return brentq(surplus, -REACH, REACH)


@dataclass(frozen=True)
class Calibration:
    rounds: int
    head: Versions
    """Frozen features. The last rows are those of the `validation` images."""
    train: ImageVersions
    validation: Pixels
    student: NetworkSettings
    goal: Goal
    compute: Compute
    seed: int

    def offsets(self, weights: np.ndarray, teach: Callable[[NetworkStudent], Steps]) -> np.ndarray:
        """[group, label], for a head of these `weights` and a network with the same teacher."""
        network = new_network(self.student.network, self.train.real, self.seed)
        student = NetworkStudent(network, self.student, self.compute)
        train_epochs(student, teach(student), np.arange(len(self.train)), self.seed)
        found = predict(network, self.validation, self.compute)[:, 0].astype(float)
        rows = self.head.take(np.arange(len(self.head))[-len(found) :])
        counts = confusion(rows.label, found > 0, rows.group, rows.n_groups)
        measured = 100 * error_rate(counts), gap(counts, self.goal.criterion)
        log.info("calibrating on a network with a validation error of %.1f %%, gap %.3f", *measured)

        foreseen, offsets = logits(weights, rows.real), np.zeros((rows.n_groups, 2))
        for group, label in np.ndindex(offsets.shape):
            cell = (rows.group == group) & (rows.label == label)
            offsets[group, label] = matching_offset(foreseen[cell], found[cell])
        return offsets


def calibrated_search(
    calibration: Calibration, settings: SearchSettings, *, l2: float, swap: bool
) -> SearchResult[LogisticStudent]:
    """The best mix for the head, searched for again after each calibration."""
    head, goal, seed = calibration.head, calibration.goal, calibration.seed
    best_mix = partial(search, head, goal, settings, l2=l2, seed=seed, swap=swap)
    found = best_mix()
    for _ in range(calibration.rounds):
        teach = partial(by_mix, versions=calibration.train, mix=found.mix)
        offsets = calibration.offsets(found.student.parameters, teach)
        found = best_mix(offsets=offsets, near=found.mix)
    return found


class CalibratedTeacher(LinearTeacher):
    """The head's teacher, with its calibrations spread evenly between pairs of episodes."""

    def __init__(self, calibration: Calibration, settings: TeacherSettings) -> None:
        n_validation = len(calibration.validation)
        super().__init__(
            calibration.head, n_validation, settings, calibration.goal, calibration.seed
        )
        self.calibration, stages = calibration, calibration.rounds + 1
        self.due = {settings.episodes * stage // stages // 2 * 2 for stage in range(1, stages)}

    def _episode(self, episode: int) -> None:
        if episode in self.due:
            self._teach(self.policy, np.random.default_rng(self.calibration.seed))
            self.history["offsets"] = self.calibration.offsets(self.student, self._steps)
        super()._episode(episode)

    def _steps(self, student: NetworkStudent) -> Steps:
        return by_policy(student, self.calibration.train, self.policy, self.goal.criterion)
