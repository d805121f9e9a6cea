"""The paper's teacher on images, as the appendix has it: every episode trains a whole network."""

import numpy as np
from torch import nn

from fairteach.data.images.pixels import Pixels
from fairteach.data.table import Table
from fairteach.teaching.policy.episode import Draws, Outcome
from fairteach.teaching.policy.teacher import Teacher
from fairteach.teaching.policy.torch_engine import TorchEngine
from fairteach.teaching.settings import Goal, NetworkSettings, TeacherSettings
from fairteach.teaching.students.architectures import new_network
from fairteach.teaching.students.training import predict
from fairteach.teaching.tensor_versions import ImageVersions
from fairteach.training.device import Compute


class NetworkTeacher(Teacher):
    def __init__(
        self,
        versions: ImageVersions,
        validation: tuple[Table, Pixels],
        settings: TeacherSettings,
        student: NetworkSettings,
        goal: Goal,
        compute: Compute,
        seed: int,
    ) -> None:
        super().__init__(validation[0], len(validation[0]), settings, goal, seed, compute.device)
        self.versions, self.validation_images, self.student = versions, validation[1], student
        self.engine = TorchEngine(versions, student, goal.criterion, compute)

    def _teach(self, policy: nn.Sequential, rng: np.random.Generator) -> tuple[Outcome, np.ndarray]:
        network = new_network(self.student.network, self.versions.real, int(rng.integers(2**32)))
        draws = Draws.sample(len(self.versions), self.student, rng)
        outcome = self.engine.teach(network, policy, draws, scored=self.estimator.scored)
        return outcome, predict(network, self.validation_images, self.engine.compute)[:, 0]
