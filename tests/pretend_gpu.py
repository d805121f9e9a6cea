"""A GPU made of host memory, which refuses what CUDA refuses.

A tensor is "on the GPU" if its storage is flagged, so views and `.data` follow it. Values are real,
and backward passes and optimisers run. CUDA's kernels, cuDNN, CUDA's list of what autocast lowers,
and the compiler are not exercised.
"""

from collections import Counter
from contextlib import contextmanager

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode  # torch has no public name for it

NAME = "pretend GPU"
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
# From the documentation of `torch.use_deterministic_algorithms`.
NOT_DETERMINISTIC = {
    "_adaptive_avg_pool2d_backward",
    "adaptive_max_pool2d_backward",
    "grid_sampler_2d_backward",
    "reflection_pad2d_backward",
    "nll_loss2d_forward",
    "upsample_bicubic2d_backward",
}


def tensors_in(value):
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


def is_there(tensor):
    return getattr(tensor.untyped_storage(), "pretends", False)


def flag(value, there=True):
    for tensor in tensors_in(value):
        tensor.untyped_storage().pretends = there
    return value


def kind_of(value):
    """`cuda` or `cpu`, if the value names a device."""
    kind = str(value).partition(":")[0] if isinstance(value, str | torch.device) else None
    return kind if kind in ("cuda", "cpu") else None


def check(name, args, kwargs):
    """Raise what CUDA would, for an operation with at least one tensor on the GPU."""
    operands = tensors_in([args, list(kwargs.values())])
    if name in INDEXING:  # indices may be on the host, but what is indexed may not
        operands = tensors_in([args[0], args[2:]])
    fused = name.startswith("_fused")
    if any(not is_there(tensor) and (tensor.ndim or fused) for tensor in operands):
        raise RuntimeError(f"{name} found tensors on two devices, cuda and cpu")
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"{name} was given a generator of the cpu, for a tensor on cuda")
    if name in NOT_DETERMINISTIC and torch.are_deterministic_algorithms_enabled():
        raise RuntimeError(f"{name} has no deterministic implementation on cuda")
    if fused:
        for weight, *others in zip(*filter(tensors_in, args[:4]), strict=True):
            if any(layout(other) != layout(weight) for other in others):
                raise RuntimeError(f"{name} on cuda needs one type and layout for each weight")


def layout(tensor):
    return tensor.dtype, [by for by, n in zip(tensor.stride(), tensor.shape, strict=True) if n > 1]


class Operations(TorchDispatchMode):
    """Below autograd: checks each operation, and leaves its results where its operands are."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()
        self.call_is_there = False

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name, kwargs = operation.overloadpacket.__name__, kwargs or {}
        operands = tensors_in(args)
        if name in ("copy_", "set_"):  # these may cross devices
            return operation(*args, **kwargs)
        if any(map(is_there, operands)):
            check(name, args, kwargs)
            self.counts[name] += 1
            return flag(operation(*args, **kwargs))
        result = operation(*args, **kwargs)
        # C++ makes scratch tensors on its operands' device, and sees that as the CPU.
        return flag(result) if self.call_is_there and not operands else result


class Devices(TorchFunctionMode):
    """Above autograd: whatever names a device, asks for one, or leaves one."""

    def __init__(self, operations):
        super().__init__()
        self.operations = operations

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        there = bool(args) and any(map(is_there, tensors_in(args[0])))
        self.operations.call_is_there = there
        if there and function == Tensor.device.__get__:
            return torch.device("cuda", 0)
        if there and function in (Tensor.is_cuda.__get__, Tensor.is_cpu.__get__):
            return function == Tensor.is_cuda.__get__
        if there and function in (Tensor.numpy, Tensor.__array__):
            raise TypeError("a tensor on cuda cannot become an array: call .cpu() first")
        if there and function is Tensor.__deepcopy__:
            return flag(function(*args, **kwargs))
        if function in (Tensor.cpu, Tensor.cuda):
            return self.move(args[0], args[0], to_gpu=function is Tensor.cuda)

        named = kind_of(kwargs.get("device"))
        if function is Tensor.to and args[1:]:
            like = isinstance(args[1], Tensor) and ("cuda" if is_there(args[1]) else "cpu")
            named = named or like or kind_of(args[1])
            args = [args[0], "cpu" if kind_of(args[1]) else args[1], *args[2:]]
        if not named or function is torch._C._nn._parse_to:
            return function(*args, **kwargs)
        if named == "cuda" and kwargs.get("generator") is not None:
            raise RuntimeError("a generator of the cpu cannot draw on cuda")
        made = function(*args, **(kwargs | {"device": "cpu"} if "device" in kwargs else kwargs))
        return self.move(made, args[0] if args else None, to_gpu=named == "cuda")

    @staticmethod
    def move(tensor, source, to_gpu):
        if is_there(tensor) == to_gpu:
            return tensor
        return flag(tensor.clone() if tensor is source else tensor, to_gpu)


@contextmanager
def pretend_gpu():
    """Gives a count of the operations that have run on it, by name."""
    answers = {"is_available": True, "is_bf16_supported": True, "get_device_name": NAME}
    answers["is_current_stream_capturing"] = False
    autocast, operations = torch.autocast, Operations()
    with pytest.MonkeyPatch.context() as patch:
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        patch.setattr(torch, "autocast", lambda _, *rest, **named: autocast("cpu", *rest, **named))
        patch.setattr(torch.accelerator, "current_accelerator", lambda *_, **__: None)
        patch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        benchmark = torch.backends.cudnn.benchmark
        try:
            with Devices(operations), operations:
                yield operations.counts
        finally:
            torch.use_deterministic_algorithms(False)
            torch.backends.cudnn.benchmark = benchmark
