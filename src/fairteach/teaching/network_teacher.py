"""The paper's teacher on images, as the appendix has it: every episode trains a whole network."""

import numpy as np

from fairteach.compute import Compute
from fairteach.data.pixels import Pixels
from fairteach.data.table import Table
from fairteach.metrics.classification import Criterion
from fairteach.teaching.courses import predict
from fairteach.teaching.episode import Draws, Outcome
from fairteach.teaching.image_students import new_network
from fairteach.teaching.settings import NetworkSettings, TeacherSettings
from fairteach.teaching.teacher import Teacher
from fairteach.teaching.tensor_lesson import ImageLesson
from fairteach.teaching.torch_engine import TorchEngine


class NetworkTeacher(Teacher):
    def __init__(
        self,
        lesson: ImageLesson,
        validation: tuple[Table, Pixels],
        settings: TeacherSettings,
        student: NetworkSettings,
        criterion: Criterion,
        compute: Compute,
        seed: int,
    ) -> None:
        super().__init__(validation[0], settings, criterion, seed, compute.device)
        self.lesson, self.validation_images, self.student = lesson, validation[1], student
        self.engine = TorchEngine(lesson, student, criterion, compute)

    def _teach(self, rng: np.random.Generator) -> tuple[Outcome, np.ndarray]:
        network = new_network(self.student.network, self.lesson.real, int(rng.integers(2**32)))
        draws = Draws.sample(len(self.lesson), self.student, rng)
        outcome = self.engine.teach(network, self.policy, draws)
        return outcome, predict(network, self.validation_images, self.engine.compute)[:, 0]
