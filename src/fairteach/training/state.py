"""Modules and optimisers as flat, named arrays: the form that is stored, with nothing pickled."""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from fairteach.data.storage import Arrays

Parts = Mapping[str, nn.Module | Optimizer]


def to_arrays(parts: Parts) -> Arrays:
    """Return a copy of the state of each part, under keys of the form `part/tensor`."""
    arrays: Arrays = {}
    for name, part in parts.items():
        tensors = _moments(part) if isinstance(part, Optimizer) else part.state_dict()
        for key, tensor in tensors.items():
            # NumPy has no bf16. fp32 holds it exactly, and loading casts it back.
            storable = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
            arrays[f"{name}/{key}"] = storable.detach().cpu().numpy().copy()
    return arrays


def load_arrays(parts: Parts, arrays: Arrays) -> None:
    """Set each part to the state that `to_arrays` gave. Keys of other parts are ignored."""
    for name, part in parts.items():
        prefix = f"{name}/"
        tensors = {
            key.removeprefix(prefix): torch.tensor(array)
            for key, array in arrays.items()
            if key.startswith(prefix)
        }
        if isinstance(part, Optimizer):
            _load_moments(part, tensors)
        else:
            part.load_state_dict(tensors)


def _moments(optimiser: Optimizer) -> dict[str, Tensor]:
    """Return what the optimiser keeps for each parameter, under keys such as `0.exp_avg`."""
    tensors = {}
    for index, moments in optimiser.state_dict()["state"].items():
        for moment, tensor in moments.items():
            tensors[f"{index}.{moment}"] = tensor
    return tensors


def _load_moments(optimiser: Optimizer, tensors: dict[str, Tensor]) -> None:
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        index, moment = key.split(".")
        # Fused optimisers assume that a moment lies in memory as its parameter does.
        like = parameters[int(index)] if tensor.ndim else tensor
        moments[int(index)][moment] = torch.empty_like(like).copy_(tensor)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
