"""Search for the best mix on the head, and calibrate the head on whole networks."""

from pathlib import Path

from fairteach.baselines.registry import METHODS
from fairteach.fit.settings import Goal
from fairteach.gft.calibration import Calibration, calibrated_search
from fairteach.gft.settings import NetworkSettings, SearchSettings
from fairteach.gft.stored import read_encoded_versions, write_mix
from fairteach.gft.students import read_image_versions, read_images_of
from fairteach.training.device import Hardware


def main(
    known: list[Path],
    counterfactuals: Path,
    train_images: list[Path],
    validation_images: list[Path],
    gft_tuned: SearchSettings,
    calibrations: int,
    student: NetworkSettings,
    goal: Goal,
    l2: float,
    mirror: bool,
    hardware: Hardware,
    method: str,
    ablation: str | None,
    seed: int,
    model: Path,
) -> None:
    compute = hardware.choose()
    head, encoder = read_encoded_versions(known, counterfactuals, sees_group=False)
    train = read_image_versions(train_images, compute, mirror=mirror)
    validation = read_images_of(known[1], validation_images, compute)
    calibration = Calibration(calibrations, head, train, validation, student, goal, compute, seed)
    swap = not (METHODS[method].real_only or ablation == "real_only")
    found = calibrated_search(calibration, gft_tuned, l2=l2, swap=swap)
    write_mix(model, method, found, goal, encoder)
