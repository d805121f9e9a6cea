"""Images a second for each step, beside a plain loop: `python benchmarks/images.py [PRESET]`.

The plain loop has the same networks and losses, in fp32 and the default memory layout, with
unfused optimisers and a DataLoader of JPEG files. Both run on one thread, or on the GPU.
"""

import sys
from itertools import chain, repeat
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torchvision import transforms
from torchvision.datasets import ImageFolder

from fairteach.data.storage import describe_machine
from fairteach.gft.students import NetworkStudent, new_network
from fairteach.pipeline import cost
from fairteach.pipeline.config.loading import load
from fairteach.pipeline.config.schema import Images
from fairteach.training.device import Compute, choose_device, device_name

N_IMAGES, REPEATS = 640, 10


class Jpegs:
    """Stands in for the mapped bytes. A step decodes one batch, however often it asks."""

    def __init__(self, folder: Path, side: int, batch_size: int, asks: int, device: torch.device):
        resize = [transforms.CenterCrop(108), transforms.Resize(side), transforms.ToTensor()]
        files = ImageFolder(folder, transforms.Compose([*resize, transforms.Normalize(0.5, 0.5)]))
        loader = torch.utils.data.DataLoader(files, batch_size, shuffle=True)
        batches = (x.to(device) for x, _ in chain.from_iterable(repeat(loader)))
        self.batches = (x for x in batches for _ in range(asks))

    def __len__(self) -> int:
        return N_IMAGES

    def __getitem__(self, rows: torch.Tensor) -> torch.Tensor:
        return next(self.batches)

    def show(self, rows: torch.Tensor, version: torch.Tensor) -> torch.Tensor:
        return next(self.batches)


def write_jpegs(folder: Path) -> None:
    (folder / "all").mkdir()
    rng = np.random.default_rng(0)
    for number in range(N_IMAGES):  # blobs that compress about as well as faces
        blobs = Image.fromarray(rng.integers(256, size=(18, 15, 3), dtype=np.uint8))
        blobs.resize((178, 218)).save(folder / "all" / f"{number}.jpg")


def unfuse(optimiser: torch.optim.Optimizer, *unused: object) -> None:
    optimiser.param_groups[0]["fused"] = None


def plain_speeds(images: Images, folder: Path, device: torch.device) -> dict[str, float]:
    plain = Compute(device, layout=torch.contiguous_format)
    versions = cost.random_versions(N_IMAGES, images.side, device)
    trainer = cost.make_trainer(images, versions, plain)
    student = NetworkStudent(
        new_network(images.student.network, versions.real, 0), images.student, plain
    )
    runs = cost.generator_runs(images, trainer) | cost.student_runs(student, versions)
    sizes = [images.generator.batch_size] * 2 + [images.student.batch_size] * 2
    speeds = {}
    with register_optimizer_step_pre_hook(unfuse):
        for (name, run), size, asks in zip(runs.items(), sizes, [2, 1, 1, 2], strict=True):
            trainer.x = Jpegs(folder, images.side, size, asks, device)
            versions.show = trainer.x.show
            speeds[name] = N_IMAGES / cost.seconds(run, device, REPEATS)
    return speeds


def main(preset: str = "default") -> None:
    torch.set_num_threads(1)
    images = load(Path("params.yaml"), {"preset": preset}).images
    with TemporaryDirectory() as folder:  # first, since the tuned path changes the allocator
        write_jpegs(Path(folder))
        plain = plain_speeds(images, Path(folder), choose_device("auto"))
    compute = Compute.choose("auto", images.precision, images.compile)
    tuned = cost.speeds(images, compute, N_IMAGES, REPEATS)

    on_cpu = compute.device.type == "cpu"
    machine = describe_machine()["processor"] if on_cpu else device_name(compute.device)
    print(f"{machine}; {'bf16' if compute.bf16 else 'fp32'}; {preset} preset; images a second")
    print(f"{'':22}{'plain':>9}{'tuned':>9}{'ratio':>7}")
    for name in tuned:
        print(f"{name:22}{plain[name]:9,.0f}{tuned[name]:9,.0f}{tuned[name] / plain[name]:7.2f}")
    target = 2 if compute.bf16 else 1
    if min(tuned[name] / plain[name] for name in tuned) < target:
        sys.exit(f"A ratio is below the target of {target}.")


if __name__ == "__main__":
    main(*sys.argv[1:2])
