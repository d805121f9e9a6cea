"""Every image network's training step: at the paper's size, with no waiting, and on a GPU."""

from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fairteach.gft.students import NetworkStudent, new_network
from fairteach.pipeline import cost
from fairteach.pipeline.config.loading import load
from fairteach.training.device import CPU, Compute

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def prepare(images, compute, n_images):
    versions = cost.random_versions(n_images, images.side, compute.device)
    student = NetworkStudent(
        new_network(images.student.network, versions.real, 0), images.student, compute
    )
    return cost.make_trainer(images, versions, compute), student, versions


def assert_every_network_learns(images, compute, n_images):
    trainer, student, versions = prepare(images, compute, n_images)
    nets = trainer.networks
    networks = [nets.encoder, nets.decoder, nets.critic, nets.adversary, student.network]
    before = [next(network.parameters()).clone() for network in networks]
    trainer.finetune(replace(images.finetune, epochs=1), images.adversary)
    cost.student_runs(student, versions)["student by the policy"]()
    for network, first_layer in zip(networks, before, strict=True):
        assert not torch.equal(next(network.parameters()), first_layer)
        assert all(parameter.isfinite().all() for parameter in network.parameters())
    return student.network


@pytest.mark.slow
def test_one_step_of_every_network_at_the_papers_size():
    vgg = assert_every_network_learns(load(overrides={"preset": "paper"}).images, CPU, 2)
    assert (
        sum(isinstance(layer, torch.nn.Conv2d | torch.nn.Linear) for layer in vgg.modules()) == 16
    )


def test_every_network_learns_in_bf16(params):
    assert_every_network_learns(params.images, replace(CPU, bf16=True), 4)


class Waits(TorchDispatchMode):
    """Counts the operations that would make the host wait for a GPU."""

    NAMES = ("_local_scalar_dense", "nonzero", "masked_select", "equal", "unique")
    count = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        masked = "index" in operation.__name__ and "torch.bool" in str(
            [getattr(index, "dtype", None) for index in args[1]]
            if isinstance(args[1], list)
            else ""
        )
        self.count += masked or operation.__name__.startswith(self.NAMES)
        return operation(*args, **(kwargs or {}))


def test_more_steps_read_no_more_values_back(params, monkeypatch):
    # On a CPU, and only there, one_hot reads its input in order to check it.
    monkeypatch.setattr("torch.nn.functional.one_hot", lambda x, n: torch.eye(n).long()[x])

    def waits(steps):
        generator = replace(params.images.generator, batch_size=4)
        student = replace(params.images.student, batch_size=4)
        images = params.images.model_copy(update={"generator": generator, "student": student})
        trainer, student, versions = prepare(images, CPU, 4 * steps)
        runs = cost.student_runs(student, versions)
        with Waits() as mode:
            trainer.finetune(replace(images.finetune, epochs=1), images.adversary)
            for run in runs.values():
                run()
        return mode.count

    assert waits(3) == waits(1) > 0  # an epoch's means are read


def test_the_cost_counts_the_appendix():
    images = load(overrides={"preset": "paper", "seeds": [0]}).images
    planned = cost.jobs(images, 64_000, generators=1)
    assert cost.work(planned)["generator"] == 120 * 64_000
    published = next(job for job in planned if job.name == "a teacher of gft_published")
    assert published.images == {cost.POLICY: 500 * 20 * 64_000}


@pytest.mark.slow
def test_the_gpu_preset_has_the_papers_networks_and_keeps_to_its_hours(capsys):
    images = load(overrides={"preset": "gpu"}).images
    assert (images.side, images.generator.width, images.student.network) == (128, 64, "vgg16")
    per_image = cost.flops(images)
    # torchvision gives VGG-16 15.47 G multiply-adds at 224 pixels, 0.12 G of them in its head.
    forward = 2e9 * (15.35 * (128 / 224) ** 2 + 0.12)
    assert per_image[cost.MIX] == pytest.approx(3 * forward, rel=0.02)
    planned = cost.jobs(images, cost.CELEBA, 1)
    rates = cost.h100_rates(images, per_image)
    total = sum(job.copies * cost.hours(job, rates) for job in planned)
    assert 3 < total <= 6
    assert max(cost.hours(job, rates) for job in planned) <= min(2, images.minutes / 60)
    cost.show(planned, rates, "an H100")
    assert f"In all about {total:.1f} hours" in capsys.readouterr().out


@needs_gpu
@pytest.mark.filterwarnings(r"ignore:::torch\..*")  # the compiler gives advice, such as on TF32
@pytest.mark.parametrize("compile", [False, True])
def test_every_network_learns_on_a_gpu(compile):
    images = load(overrides={"preset": "paper"}).images
    assert_every_network_learns(images, Compute.choose("cuda", compile=compile), 64)


@needs_gpu
@pytest.mark.filterwarnings("ignore:Synchronization debug mode is a prototype")
def test_a_students_steps_do_not_wait_for_the_gpu(params):
    _, student, versions = prepare(params.images, Compute.choose("cuda"), 256)
    for run in cost.student_runs(student, versions).values():
        run()
        before = next(student.network.parameters()).clone()
        torch.cuda.set_sync_debug_mode("error")
        try:
            run()
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert not torch.equal(next(student.network.parameters()), before)
