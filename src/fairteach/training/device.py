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


def choose_device(setting: str) -> torch.device:
    """`auto` takes the CPU only if there is no GPU. One that is there must work."""
    if setting == "cpu" or not (setting == "cuda" or gpus.given() or torch.cuda.is_available()):
        return torch.device("cpu")
    try:
        torch.ones(1, device="cuda").add(1).item()  # a GPU can be found, and still have no kernels
    except (RuntimeError, AssertionError) as error:  # the second is a CPU build's
        demand = "`device` is cuda" if setting == "cuda" else "This job was given a GPU"
        said = str(error).strip().partition("\n")[0]
        raise InputError(
            f"{demand}, but {_why_no_gpu()}.\ntorch says: {said}\n"
            "Install a build of torch that suits the GPU and its driver (docs/cluster.md), "
            "or set `device: cpu`."
        ) from error
    return torch.device("cuda")


def _why_no_gpu() -> str:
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


def set_determinism(deterministic: bool) -> None:
    """For a GPU. If not deterministic, cuDNN times its algorithms and takes the fastest."""
    torch.backends.cudnn.benchmark = not deterministic
    torch.use_deterministic_algorithms(deterministic)
    if deterministic:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")


class MatrixPool(nn.Module):
    """`AdaptiveAvgPool2d` as two products. VGG has one, and CUDA's own is not deterministic."""

    def __init__(self, size: Any) -> None:
        super().__init__()
        self.size = (size, size) if isinstance(size, int) else size

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = (
            F.adaptive_avg_pool1d(torch.eye(old, device=x.device), new).to(x.dtype)
            for old, new in zip(x.shape[2:], self.size, strict=True)
        )
        return rows.T @ x @ columns


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def has_native_bf16(device: torch.device) -> bool:
    """Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def keep_freed_memory() -> None:
    """glibc gives large blocks back to the system, and each step then faults its pages in anew."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # from malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_max, 0)


@dataclass(frozen=True)
class Compute:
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
        chosen = choose_device(device)
        keep_freed_memory()
        if chosen.type == "cuda":
            set_determinism(deterministic)
        bf16 = has_native_bf16(chosen) if precision == "auto" else precision == "bf16"
        return cls(chosen, bf16, compile)

    def place(self, module: Module) -> Module:
        if torch.are_deterministic_algorithms_enabled():
            for name, layer in list(module.named_modules()):
                if isinstance(layer, nn.AdaptiveAvgPool2d):
                    module.set_submodule(name, MatrixPool(layer.output_size))
        return module.to(self.device, memory_format=self.layout)  # type: ignore[call-overload]

    def tune(self, *modules: nn.Module) -> None:
        """Compile in place, if asked to. The names of the weights stay as they are."""
        if self.compile:
            for module in modules:
                module.compile()

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def run(self, module: nn.Module, *inputs: Tensor) -> Tensor:
        """A forward pass whose result is fp32, so that losses are."""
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
        return Compute.choose(self.device, self.precision, self.compile, self.deterministic)


CPU = Compute(torch.device("cpu"))
