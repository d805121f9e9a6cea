"""What CelebA costs at a preset's size: `python -m fairteach.cost [PRESET]`.

It counts the images that each kind of training step must take, and times a few steps here.
"""

import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torchvision.models import resnet18

from fairteach.baselines.fixed_mixes import random
from fairteach.baselines.registry import Method, taught_methods
from fairteach.config.loading import load
from fairteach.config.schema import Images
from fairteach.counterfactual.images.networks import ImageNetworks
from fairteach.counterfactual.images.training import ImageTrainer
from fairteach.counterfactual.training import Trainer
from fairteach.data.images.pixels import Pixels
from fairteach.data.table import Table
from fairteach.embeddings.vision import resnet_stages, stages_of
from fairteach.embeddings.weights import UNTRAINED
from fairteach.errors import InputError
from fairteach.teaching.policy.episode import make_policy
from fairteach.teaching.policy.torch_engine import by_policy
from fairteach.teaching.students.architectures import new_network
from fairteach.teaching.students.network import Student
from fairteach.teaching.students.training import by_mix, shuffled
from fairteach.teaching.tensor_versions import ImageVersions
from fairteach.training.device import Compute, device_name

CELEBA = 162_770  # training images
Run = Callable[[], object]


def teachers_networks(method: Method, images: Images) -> int:
    """How many networks a method's teacher trains for one seed, before it teaches the last."""
    if method.teacher == "policy" and images.route == "full":
        return images.gft.published.episodes if method.as_published else images.gft.episodes
    return images.calibrations if method.teacher and not method.as_published else 0


def work(images: Images, n_images: int, generators: int) -> dict[str, int]:
    """How many images each kind of step takes in all. The judge and the heads are left out."""
    epoch = images.generator.steps(n_images) * images.generator.batch_size * generators
    course, levels = len(images.seeds) * images.student.epochs, len(images.bias_levels)
    networks = Counter[bool]()  # by whether a policy teaches them
    for method in taught_methods(images=True).values():
        networks[method.teacher == "policy"] += 1 + teachers_networks(method, images)
    debias, episodes = images.debias, networks[True]
    by_mixes = networks[False] * course + levels * debias.pretraining_epochs
    return {
        "generator": epoch * (images.generator.epochs + images.finetune.epochs),
        "adversary": epoch * images.adversary.epochs,
        "student by a mix": n_images * (by_mixes + levels * debias.teaching_epochs),
        "student by the policy": n_images * (episodes * course + levels * debias.teaching_epochs),
    }


def random_versions(n_images: int, side: int, device: torch.device) -> ImageVersions:
    position = np.arange(n_images)
    rows = Table(pd.DataFrame(index=position), position // 2 % 2, position % 2, ("a", "b"))
    pixels = torch.randint(256, (2, n_images, side, side, 3), dtype=torch.uint8, device=device)
    return ImageVersions(rows, Pixels(pixels[0]), Pixels(pixels[1, :, None]), mirror=True)


def generator_runs(images: Images, trainer: Trainer) -> dict[str, Run]:
    return {
        "generator": trainer.pretrain,
        "adversary": partial(trainer.fit_adversary, replace(images.adversary, epochs=1)),
    }


def make_trainer(images: Images, versions: ImageVersions, compute: Compute) -> Trainer:
    guide = new_network(images.judge.network, versions.real, seed=0, outputs=3)
    opinion = partial(compute.run, compute.place(guide).eval().requires_grad_(False))
    settings = replace(images.generator, epochs=1, steps_per_epoch="all")
    networks = ImageNetworks(images.side, 2, settings, compute)
    rows = Table(
        pd.DataFrame(), versions.label.cpu().numpy(), versions.group.cpu().numpy(), ("a", "b")
    )
    untrained = images.backbones.critic == UNTRAINED
    backbone = resnet_stages(None) if untrained else stages_of(resnet18())  # as slow as trained
    return ImageTrainer(networks, rows, versions.real, opinion, backbone, seed=0)


def student_runs(student: Student, versions: ImageVersions) -> dict[str, Run]:
    draws = shuffled(student, np.arange(len(versions)), seed=0, epoch=0)
    steps = by_policy(student, versions, make_policy(2, hidden=15), "summed_odds")
    return {
        "student by a mix": partial(by_mix(student, versions, random(versions.cell_sizes)), *draws),
        "student by the policy": partial(steps, *draws),
    }


def seconds(run: Run, device: torch.device, repeats: int = 1) -> float:
    """The least time of `repeats` calls, after one that warms up, and compiles."""
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        run()
        if device.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def speeds(images: Images, compute: Compute, n_images: int, repeats: int = 1) -> dict[str, float]:
    """Images a second. With fewer images than a batch, they are the batch."""
    versions = random_versions(n_images, images.side, compute.device)
    runs = generator_runs(images, make_trainer(images, versions, compute))
    network = new_network(images.student.network, versions.real, seed=0)
    runs |= student_runs(Student(network, images.student, compute), versions)
    return {name: n_images / seconds(run, compute.device, repeats) for name, run in runs.items()}


def main(preset: str = "paper") -> None:
    file = Path("params.yaml")
    params = load(file if file.exists() else None, {"preset": preset})
    images, celeba = params.images, params.datasets.get("celeba")
    others = len(celeba.images.also_edit) if celeba and celeba.images and images.edit_all else 0
    torch.set_num_threads(1)  # as in every job
    compute = Compute.choose(params.device, images.precision, images.compile)
    on_cpu = compute.device.type == "cpu"
    machine = "one CPU core" if on_cpu else device_name(compute.device)
    print(f"The {preset} preset on all of CelebA. Timing a few steps on {machine}...", flush=True)
    large = images.student.network == "vgg16"
    rates = speeds(images, compute, 4 if on_cpu and large else 1280)
    hours = 0.0
    for name, count in work(images, CELEBA, 1 + others).items():
        hours += (needed := count / rates[name] / 3600)
        print(
            f"  {name:22}{count:>15,} images at {rates[name]:>7,.1f} a second: {needed:>11,.1f} h"
        )
    print(
        f"In all about {hours:,.0f} hours ({hours / 24:,.0f} days) of {machine}. Seeds and "
        "methods can run side by side. Tables 2 and 3 are not counted."
    )


if __name__ == "__main__":
    try:
        main(*sys.argv[1:2])
    except InputError as error:
        sys.exit(str(error))
