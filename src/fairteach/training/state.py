"""Modules and optimisers as flat, named arrays: the form that is stored, with nothing pickled."""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import nn
from torch.optim import Optimizer

from fairteach.data.storage import Arrays

Parts = Mapping[str, nn.Module | Optimizer]


def to_arrays(parts: Parts) -> Arrays:
    arrays: Arrays = {}
    for name, part in parts.items():
        tensors = part.state_dict()
        if isinstance(part, Optimizer):
            tensors = {
                f"{index}.{key}": tensor
                for index, moments in tensors["state"].items()
                for key, tensor in moments.items()
            }
        for key, tensor in tensors.items():
            # NumPy has no bf16. fp32 holds it exactly, and loading casts it back.
            wide = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
            arrays[f"{name}/{key}"] = wide.detach().cpu().numpy().copy()
    return arrays


def load_arrays(parts: Parts, arrays: Arrays) -> None:
    for name, part in parts.items():
        tensors = {
            key.removeprefix(f"{name}/"): torch.tensor(array)
            for key, array in arrays.items()
            if key.startswith(f"{name}/")
        }
        if isinstance(part, Optimizer):
            _load_moments(part, tensors)
        else:
            part.load_state_dict(tensors)


def _load_moments(optimiser: Optimizer, tensors: dict[str, torch.Tensor]) -> None:
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    moments: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        index, moment = key.split(".")
        # Fused optimisers assume that a moment lies in memory as its parameter does.
        like = parameters[int(index)] if tensor.ndim else tensor
        moments[int(index)][moment] = torch.empty_like(like).copy_(tensor)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
