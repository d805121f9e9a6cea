"""Estimate what CelebA costs at a preset's size, for `python -m fairteach.cost`.

It counts the images that each job's training steps must take. From their arithmetic it estimates
the hours of an H100, and from a few timed steps the hours of this machine.
"""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.utils.flop_counter import FlopCounterMode
from torchvision.models import resnet18

from fairteach.baselines.fixed_mixes import random
from fairteach.baselines.registry import Method, taught_methods
from fairteach.data.table import Table
from fairteach.embeddings.weights import UNTRAINED
from fairteach.gft.generator.backbones import resnet_stages, stages_of
from fairteach.gft.generator.image_networks import ImageNetworks
from fairteach.gft.generator.image_training import ImageTrainer
from fairteach.gft.generator.training import Trainer
from fairteach.gft.policy.engines import by_policy
from fairteach.gft.policy.estimators import make_policy
from fairteach.gft.students import (
    ARCHITECTURES,
    ImageVersions,
    NetworkStudent,
    by_mix,
    new_network,
    shuffled,
)
from fairteach.pipeline.config.loading import load
from fairteach.pipeline.config.schema import Images
from fairteach.training.device import CPU, Compute, device_name
from fairteach.training.tensors import Pixels

CELEBA = 162_770  # training images
Run = Callable[[], object]
MIX = "student by a mix"
POLICY = "student by the policy"

# Assumptions about an H100. None was measured.
H100_FLOPS = 150e12  # sustained in bf16: 15 % of its peak
STEP_SECONDS = {"generator": 0.05, "adversary": 0.005, MIX: 0.005, POLICY: 0.008}  # of the host's
JOB_SECONDS = 60  # to start, to read the images, and for all that trains no large network


@dataclass(frozen=True)
class GpuJob:
    """A kind of job that holds a GPU, and how often it runs."""

    name: str
    copies: int
    images: dict[str, int]
    """How many each kind of training step takes, in one copy."""


def teachers_networks(method: Method, images: Images) -> int:
    """Count the networks that a method's teacher trains for one seed, before the last one."""
    if method.teacher == "policy" and images.route == "full":
        return images.gft.published.episodes if method.as_published else images.gft.episodes
    return 0


def jobs(images: Images, n_images: int, generators: int) -> list[GpuJob]:
    """List the jobs on a GPU for `n_images` training images and that many generators."""
    epoch = images.generator.steps(n_images) * images.generator.batch_size
    seeds = len(images.seeds)
    course = n_images * images.student.epochs
    folds = images.ensemble.folds
    member_course = n_images * (folds - 1) // folds * images.ensemble.epochs
    debias = images.debias
    taught = n_images * debias.teaching_epochs
    biased = {MIX: n_images * debias.pretraining_epochs + taught, POLICY: taught}
    planned = [
        GpuJob(
            "the generator's phase a", generators, {"generator": epoch * images.generator.epochs}
        ),
        GpuJob(
            "the generator's phase b", generators, {"adversary": epoch * images.adversary.epochs}
        ),
        GpuJob(
            "the generator's phase c", generators, {"generator": epoch * images.finetune.epochs}
        ),
        GpuJob("a level of Figure 3", len(images.bias_levels), biased),
        GpuJob("a member of the ensemble", seeds * folds, {MIX: member_course}),
        # Three parts' counterfactuals, the judge, its verdict, and the head's features.
        GpuJob("a guide, a measurement or predictions", generators + 6 + 3 * seeds, {}),
    ]
    for name, method in taught_methods(images=True).items():
        kind = POLICY if method.teacher == "policy" else MIX
        planned.append(GpuJob(f"a student of {name}", seeds, {kind: course}))
        networks = teachers_networks(method, images)
        if networks:
            planned.append(GpuJob(f"a teacher of {name}", seeds, {kind: networks * course}))
    return planned


def work(planned: list[GpuJob]) -> Counter[str]:
    """Count the images that each kind of step takes in all."""
    total = Counter[str]()
    for job in planned:
        total.update({kind: job.copies * count for kind, count in job.images.items()})
    return total


def random_versions(n_images: int, side: int, device: torch.device) -> ImageVersions:
    """Make images of noise and their counterfactuals, with every label in two groups."""
    position = np.arange(n_images)
    rows = Table(pd.DataFrame(index=position), position // 2 % 2, position % 2, ("a", "b"))
    pixels = torch.randint(256, (2, n_images, side, side, 3), dtype=torch.uint8, device=device)
    return ImageVersions(rows, Pixels(pixels[0]), Pixels(pixels[1, :, None]), mirror=True)


def generator_runs(images: Images, trainer: Trainer) -> dict[str, Run]:
    """Give a function for one epoch of each kind of the generator's steps."""
    return {
        "generator": trainer.pretrain,
        "adversary": partial(trainer.fit_adversary, replace(images.adversary, epochs=1)),
    }


def make_trainer(images: Images, versions: ImageVersions, compute: Compute) -> Trainer:
    """Build a trainer of the preset's size, whose epoch is one pass over `versions`."""
    guide = new_network(images.judge.network, versions.real, seed=0, outputs=3)
    ask_guide = partial(compute.run, compute.place(guide).eval().requires_grad_(False))
    settings = replace(images.generator, epochs=1, steps_per_epoch="all")
    networks = ImageNetworks(images.side, 2, settings, compute)
    rows = Table(
        pd.DataFrame(), versions.label.cpu().numpy(), versions.group.cpu().numpy(), ("a", "b")
    )
    untrained = images.backbones.critic == UNTRAINED
    backbone = resnet_stages(None) if untrained else stages_of(resnet18())  # as slow as trained
    return ImageTrainer(networks, rows, versions.real, ask_guide, backbone, seed=0)


def student_runs(student: NetworkStudent, versions: ImageVersions) -> dict[str, Run]:
    """Give a function for one epoch of each kind of a student's steps."""
    draws = shuffled(student, np.arange(len(versions)), seed=0, epoch=0)
    steps = by_policy(student, versions, make_policy(2, hidden=15), "summed_odds")
    return {
        MIX: partial(by_mix(student, versions, random(versions.cell_sizes)), *draws),
        POLICY: partial(steps, *draws),
    }


def seconds(run: Run, device: torch.device, repeats: int = 1) -> float:
    """Measure the least time of `repeats` calls, after one that warms up, and compiles."""
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        run()
        if device.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def speeds(images: Images, compute: Compute, n_images: int, repeats: int = 1) -> dict[str, float]:
    """Measure images a second. With fewer images than a batch, they are the batch."""
    versions = random_versions(n_images, images.side, compute.device)
    runs = generator_runs(images, make_trainer(images, versions, compute))
    network = new_network(images.student.network, versions.real, seed=0)
    runs |= student_runs(NetworkStudent(network, images.student, compute), versions)
    return {name: n_images / seconds(run, compute.device, repeats) for name, run in runs.items()}


def count_flops(run: Run) -> int:
    """Count those of convolutions and matrix products, backward passes included."""

    def no_leaves(module: torch.nn.Module, inputs: tuple) -> tuple:
        """The counter cannot follow a gradient penalty back to a leaf tensor."""
        return tuple(x.view_as(x) if torch.is_tensor(x) and x.is_leaf else x for x in inputs)

    hook = register_module_forward_pre_hook(no_leaves)  # type: ignore[arg-type]
    with hook, FlopCounterMode(display=False) as counter:
        run()
    return counter.get_total_flops()


def flops(images: Images) -> dict[str, float]:
    """Count them for one image in each kind of step. For the generator, take the dearer phase c."""
    trainer = make_trainer(images, random_versions(2, images.side, CPU.device), CPU)
    finetune = partial(trainer.finetune, replace(images.finetune, epochs=1), images.adversary)
    runs = generator_runs(images, trainer) | {"generator": finetune}
    with torch.device("meta"):  # shapes, with no memory and no arithmetic
        student = ARCHITECTURES[images.student.network](images.side, 1)
        pair = torch.empty(2, 3, images.side, images.side)
    counts = {kind: count_flops(run) for kind, run in runs.items()}
    counts[MIX] = count_flops(lambda: student(pair).sum().backward())
    counts[POLICY] = counts[MIX] + count_flops(lambda: student(pair))  # its state needs a loss
    return {kind: count / 2 for kind, count in counts.items()}


def h100_rates(images: Images, per_image: dict[str, float]) -> dict[str, float]:
    """Estimate images a second, as if the host and the GPU never worked at the same time."""
    rates = {}
    for kind, count in per_image.items():
        batch = (images.student if kind in (MIX, POLICY) else images.generator).batch_size
        rates[kind] = 1 / (count / H100_FLOPS + STEP_SECONDS[kind] / batch)
    return rates


def hours(job: GpuJob, rates: dict[str, float]) -> float:
    """Estimate the hours of one copy of a job."""
    training = sum(count / rates[kind] for kind, count in job.images.items())
    return (JOB_SECONDS + training) / 3600


def show(planned: list[GpuJob], rates: dict[str, float], machine: str) -> None:
    """Print the hours of each kind of step at these rates, and their total."""
    for kind, count in work(planned).items():
        needed = count / rates[kind] / 3600
        print(
            f"  {kind:22}{count:>15,} images at {rates[kind]:>7,.1f} a second: {needed:>11,.1f} h"
        )
    n_jobs = sum(job.copies for job in planned)
    rest = f"{n_jobs} jobs, at {JOB_SECONDS} s each besides:"
    print(f"  {rest:65}{n_jobs * JOB_SECONDS / 3600:>11,.1f} h")
    total = sum(job.copies * hours(job, rates) for job in planned)
    largest = max(planned, key=lambda job: hours(job, rates))
    print(
        f"In all about {total:,.1f} hours ({total / 24:,.1f} days) of {machine}. "
        f"The largest job, {largest.name}, takes {hours(largest, rates):,.1f} hours."
    )


def print_estimate(preset: str) -> None:
    """Print the hours of an H100, and then time a few steps for those of this machine."""
    file = Path("params.yaml")
    params = load(file if file.exists() else None, {"preset": preset})
    images = params.images
    celeba = params.datasets.get("celeba")
    generators = 1
    if images.edit_all and celeba and celeba.images:
        generators += len(celeba.images.also_edit)
    planned = jobs(images, CELEBA, generators)
    torch.set_num_threads(1)  # as in every job
    print(f"The {preset} preset on all of CelebA. Jobs that take no GPU are not counted.")

    print(f"\nAn estimate for an H100, never measured. It assumes {H100_FLOPS / 1e12:.0f} TFLOP/s.")
    per_image = flops(images)
    for kind, count in per_image.items():
        host = f"{1000 * STEP_SECONDS[kind]:.0f} ms a step assumed for the host"
        print(f"  {kind:22}{count / 1e9:>15,.2f} GFLOP an image counted, and {host}")
    show(planned, h100_rates(images, per_image), "an H100")

    compute = Compute.choose(params.device, images.precision, images.compile, params.deterministic)
    on_cpu = compute.device.type == "cpu"
    machine = "one CPU core" if on_cpu else device_name(compute.device)
    print(f"\nTiming a few steps on {machine}...", flush=True)
    n_timed = 1280
    if on_cpu:
        n_timed = 4 if images.student.network == "vgg16" else 128
    show(planned, speeds(images, compute, n_timed), machine)
