"""Train the paper's teacher on the head, and calibrate the head on whole networks."""

from pathlib import Path

from fairteach.fit.settings import Goal
from fairteach.gft.calibration import CalibratedTeacher, Calibration
from fairteach.gft.settings import NetworkSettings, TeacherSettings
from fairteach.gft.stored import read_encoded_versions, write_students
from fairteach.gft.students import read_image_versions, read_images_of
from fairteach.training.checkpoints import Checkpointer
from fairteach.training.device import Hardware


def main(
    known: list[Path],
    counterfactuals: Path,
    train_images: list[Path],
    validation_images: list[Path],
    gft: TeacherSettings,
    calibrations: int,
    student: NetworkSettings,
    goal: Goal,
    mirror: bool,
    hardware: Hardware,
    method: str,
    seed: int,
    checkpointer: Checkpointer,
    model: Path,
) -> None:
    compute = hardware.choose()
    head, encoder = read_encoded_versions(known, counterfactuals, sees_group=False)
    train = read_image_versions(train_images, compute, mirror=mirror)
    validation = read_images_of(known[1], validation_images, compute)
    calibration = Calibration(calibrations, head, train, validation, student, goal, compute, seed)
    teacher = CalibratedTeacher(calibration, gft)
    teacher.learn(checkpointer)
    write_students(model, {method: teacher.student}, encoder, teacher.state())
