"""Where and how image networks run: the device, the number format and the memory layout."""

import ctypes
import platform
from dataclasses import dataclass
from typing import Self, TypeVar

import torch
from torch import Tensor, nn

from fairteach.errors import InputError

Module = TypeVar("Module", bound=nn.Module)


def choose_device(setting: str) -> torch.device:
    if setting == "cuda" and not torch.cuda.is_available():
        raise InputError("`device` is cuda, but torch finds no GPU here. Set it to auto or cpu.")
    return torch.device("cuda" if setting != "cpu" and torch.cuda.is_available() else "cpu")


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
    def choose(cls, device: str, precision: str = "auto", compile: bool = False) -> Self:
        chosen = choose_device(device)
        keep_freed_memory()
        torch.backends.cudnn.benchmark = True  # every batch has the same shape
        bf16 = has_native_bf16(chosen) if precision == "auto" else precision == "bf16"
        return cls(chosen, bf16, compile)

    def place(self, module: Module) -> Module:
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

    def choose(self) -> Compute:
        return Compute.choose(self.device, self.precision, self.compile)


CPU = Compute(torch.device("cpu"))
