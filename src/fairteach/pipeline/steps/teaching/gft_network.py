"""Train the paper's teacher on whole networks."""

from pathlib import Path

from fairteach.metrics.classification import Criterion
from fairteach.teaching.policy.network_teacher import NetworkTeacher
from fairteach.teaching.settings import NetworkSettings, TeacherSettings
from fairteach.teaching.stored_images import read_image_versions, read_images
from fairteach.training.device import Hardware, device_name
from fairteach.training.loops import Checkpointer
from fairteach.training.storage import write_model


def main(
    train: list[Path],
    validation: list[Path],
    gft: TeacherSettings,
    student: NetworkSettings,
    criterion: Criterion,
    mirror: bool,
    hardware: Hardware,
    seed: int,
    checkpointer: Checkpointer,
    model: Path,
) -> None:
    compute = hardware.choose()
    versions, held_out = (
        read_image_versions(train, compute, mirror=mirror),
        read_images(validation, compute),
    )
    teacher = NetworkTeacher(versions, held_out, gft, student, criterion, compute, seed)
    teacher.learn(checkpointer)
    write_model(model, teacher.state(), device=device_name(compute.device))
