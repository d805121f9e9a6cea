"""Where and how image networks run: the device, the number format and the memory layout."""

import ctypes
import os
import platform
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.errors import InputError
from fairteach.training import gpus

Module = TypeVar("Module", bound=nn.Module)

# Options of `mallopt`, from glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4


def choose_device(setting: str) -> torch.device:
    """Return the device for the setting `auto`, `cpu` or `cuda`.

    `auto` takes the CPU only if there is no GPU. A GPU that is there but does not work raises an
    `InputError` that says why.
    """
    if setting == "cpu":
        return torch.device("cpu")
    expects_gpu = setting == "cuda" or gpus.given() or torch.cuda.is_available()
    if not expects_gpu:
        return torch.device("cpu")
    try:
        torch.ones(1, device="cuda").add(1).item()  # a GPU can be found, and still have no kernels
    except (RuntimeError, AssertionError) as error:  # the second is a CPU build's
        demand = "`device` is cuda" if setting == "cuda" else "This job was given a GPU"
        torch_message = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{demand}, but {_why_no_gpu()}.\ntorch says: {torch_message}\n"
            "Install a build of torch that suits the GPU and its driver (docs/cluster.md), "
            "or set `device: cpu`."
        ) from error
    return torch.device("cuda")


def _why_no_gpu() -> str:
    """Return a clause that names the torch build, the driver and the GPU that do not fit."""
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} is a build without CUDA"
    build = f"torch {torch.__version__}, built for CUDA {torch.version.cuda},"
    version = gpus.driver_version()
    driver = f"NVIDIA driver {version}" if version else "no NVIDIA driver that answers"
    if not torch.cuda.is_available():
        return f"{build} finds no GPU that it can use. {platform.node()} has {driver}"
    major, minor = torch.cuda.get_device_capability()
    return (
        f"{build} cannot run on the {torch.cuda.get_device_name()} (sm_{major}{minor}, {driver}) "
        f"of {platform.node()}. It has kernels for {', '.join(torch.cuda.get_arch_list())}"
    )


def seed_for(device: torch.device | None, seed: Any) -> None:
    """Seed torch for work on `device`. Work on the CPU leaves every GPU's random numbers alone."""
    if device is None or device.type == "cpu":
        torch.default_generator.manual_seed(int(seed))
    else:
        torch.manual_seed(seed)


def set_determinism(deterministic: bool) -> None:
    """Choose between repeatable and fast algorithms on a GPU.

    If not deterministic, cuDNN times its algorithms and takes the fastest.
    """
    torch.backends.cudnn.benchmark = not deterministic
    torch.use_deterministic_algorithms(deterministic)
    if deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")


class MatrixPool(nn.Module):
    """`AdaptiveAvgPool2d` as two matrix products.

    VGG has such a layer, and CUDA's gradient of it is not deterministic.
    """

    def __init__(self, size: Any) -> None:
        super().__init__()
        self.size = (size, size) if isinstance(size, int) else size

    def forward(self, x: Tensor) -> Tensor:
        """Pool [image, channel, row, column] maps to `size`."""
        rows = self._averaging_matrix(x, x.shape[2], self.size[0])
        columns = self._averaging_matrix(x, x.shape[3], self.size[1])
        return rows.T @ x @ columns

    @staticmethod
    def _averaging_matrix(like: Tensor, old_size: int, new_size: int) -> Tensor:
        identity = torch.eye(old_size, device=like.device)
        return F.adaptive_avg_pool1d(identity, new_size).to(like.dtype)


def device_name(device: torch.device) -> str:
    """Return the GPU's model name, or else the kind of device."""
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def has_native_bf16(device: torch.device) -> bool:
    """Tell whether the hardware computes in bf16. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def keep_freed_memory() -> None:
    """Stop glibc from giving large freed blocks back to the system.

    Otherwise each training step faults its pages in anew.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)
        libc.mallopt(M_MMAP_MAX, 0)


@dataclass(frozen=True)
class Compute:
    """A device, with the number format and the memory layout in which networks run on it."""

    device: torch.device
    bf16: bool = False
    compile: bool = False
    layout: torch.memory_format = torch.channels_last

    @classmethod
    def choose(
        cls,
        device: str,
        precision: str = "auto",
        compile: bool = False,
        deterministic: bool = False,
    ) -> Self:
        """Choose the device and the number format, and set this process up for them.

        Parameters
        ----------
        device : {"auto", "cpu", "cuda"}
            See `choose_device`.
        precision : {"auto", "fp32", "bf16"}
            `auto` takes bf16 where the hardware has it.
        compile : bool
            Whether `tune` compiles networks.
        deterministic : bool
            Whether a GPU must give the same result on every run.
        """
        chosen = choose_device(device)
        keep_freed_memory()
        if chosen.type == "cuda":
            set_determinism(deterministic)
        bf16 = has_native_bf16(chosen) if precision == "auto" else precision == "bf16"
        return cls(chosen, bf16, compile)

    def place(self, module: Module) -> Module:
        """Move `module` to the device and the layout, with deterministic pooling if required."""
        if torch.are_deterministic_algorithms_enabled():
            for name, layer in list(module.named_modules()):
                if isinstance(layer, nn.AdaptiveAvgPool2d):
                    module.set_submodule(name, MatrixPool(layer.output_size))
        return module.to(self.device, memory_format=self.layout)  # type: ignore[call-overload]

    def tune(self, *modules: nn.Module) -> None:
        """Compile the modules in place, if asked to. Their weights keep their names."""
        if self.compile:
            for module in modules:
                module.compile()

    def autocast(self) -> torch.autocast:
        """Return the context in which a forward pass runs in the chosen number format."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def run(self, module: nn.Module, *inputs: Tensor) -> Tensor:
        """Run a forward pass and return its result in fp32, so that losses are in fp32."""
        with self.autocast():
            return module(*inputs).float()


@dataclass(frozen=True)
class Hardware:
    """The settings from which a job chooses its `Compute`."""

    device: str
    precision: str = "fp32"
    compile: bool = False
    deterministic: bool = False

    def choose(self) -> Compute:
        """Return the `Compute` that these settings mean on this machine."""
        return Compute.choose(self.device, self.precision, self.compile, self.deterministic)


CPU = Compute(torch.device("cpu"))
