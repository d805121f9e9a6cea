"""Adam and SGD through torch's functional interface.

The classes of `torch.optim` import the compiler, which takes a third of a short job.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd


class Descent(nn.Module):
    """Its moments are buffers, so they are saved and restored as a network's weights are."""

    def __init__(self, trained: Iterable[Tensor], rate: float, **options: Any) -> None:
        super().__init__()
        self.trained, self.options = list(trained), options
        self.rate = self.first_rate = rate
        for n, weights in enumerate(self.trained):
            self.register_buffer(f"mean_{n}", torch.zeros_like(weights))

    def minimise(self, loss: Tensor) -> None:
        for weights in self.trained:
            weights.grad = None
        loss.backward(inputs=self.trained)
        self.step()

    def step(self) -> None:
        raise NotImplementedError

    def _lists(self, *moments: str) -> list[list[Any]]:
        """The weights that have a gradient, those gradients, and each of their `moments`."""
        rows = [
            (weights, weights.grad, *(self._buffers[f"{name}_{n}"] for name in moments))
            for n, weights in enumerate(self.trained)
            if weights.grad is not None
        ]
        return list(map(list, zip(*rows, strict=True)))


class Sgd(Descent):
    @torch.no_grad()
    def step(self) -> None:
        defaults: dict[str, Any] = {"dampening": 0.0, "nesterov": False, "maximize": False}
        weights, gradients, means = self._lists("mean")
        sgd(weights, gradients, means, lr=self.rate, **(defaults | self.options))


class Adam(Descent):
    def __init__(self, trained: Iterable[Tensor], rate: float, **options: Any) -> None:
        super().__init__(trained, rate, **options)
        for n, weights in enumerate(self.trained):
            self.register_buffer(f"square_{n}", torch.zeros_like(weights))
            self.register_buffer(f"steps_{n}", weights.new_zeros(()))

    @torch.no_grad()
    def step(self) -> None:
        defaults: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0}
        defaults |= {"amsgrad": False, "maximize": False, "foreach": False}
        weights, gradients, means, squares, steps = self._lists("mean", "square", "steps")
        adam(
            weights, gradients, means, squares, [], steps, lr=self.rate, **(defaults | self.options)
        )
