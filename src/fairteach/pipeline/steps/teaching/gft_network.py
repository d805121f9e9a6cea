"""Train the paper's teacher on whole networks."""

from pathlib import Path

from fairteach.baselines.registry import METHODS
from fairteach.data.storage import write_model
from fairteach.fit.settings import Goal
from fairteach.gft.policy.teacher import NetworkTeacher
from fairteach.gft.settings import NetworkSettings, TeacherSettings
from fairteach.gft.students import read_image_versions, read_images
from fairteach.training.checkpoints import Checkpointer
from fairteach.training.device import Hardware, device_name


def main(
    train: list[Path],
    validation: list[Path],
    gft: TeacherSettings,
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
    versions, held_out = (
        read_image_versions(train, compute, mirror=mirror),
        read_images(validation, compute),
    )
    settings = gft.as_published() if METHODS[method].as_published else gft
    teacher = NetworkTeacher(versions, held_out, settings, student, goal, compute, seed)
    teacher.learn(checkpointer)
    write_model(model, teacher.state(), device=device_name(compute.device))
