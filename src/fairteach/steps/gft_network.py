"""Train the paper's teacher on whole networks."""

from pathlib import Path

from fairteach.compute import device_name
from fairteach.metrics.classification import Criterion
from fairteach.rounds import Rounds
from fairteach.steps._images import Hardware, read_image_lesson, read_images
from fairteach.storage import write_model
from fairteach.teaching.network_teacher import NetworkTeacher
from fairteach.teaching.settings import NetworkSettings, TeacherSettings


def main(
    train: list[Path],
    validation: list[Path],
    gft: TeacherSettings,
    student: NetworkSettings,
    criterion: Criterion,
    mirror: bool,
    hardware: Hardware,
    seed: int,
    rounds: Rounds,
    model: Path,
) -> None:
    compute = hardware.choose()
    lesson, held_out = (
        read_image_lesson(train, compute, mirror=mirror),
        read_images(validation, compute),
    )
    teacher = NetworkTeacher(lesson, held_out, gft, student, criterion, compute, seed)
    teacher.learn(rounds)
    write_model(model, teacher.state(), device=device_name(compute.device))
