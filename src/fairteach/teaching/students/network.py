"""A network that learns by momentum SGD, one batch at a time."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.errors import DivergedError
from fairteach.teaching.settings import NetworkSettings, SgdSettings
from fairteach.training.device import CPU, Compute
from fairteach.training.loops import Arrays, Checkpointer, no_checkpoints
from fairteach.training.state import load_arrays, to_arrays


class Student:
    """The network's first output is the logit of the label."""

    def __init__(self, network: nn.Module, settings: SgdSettings, compute: Compute = CPU) -> None:
        self.network, self.settings, self.compute = compute.place(network), settings, compute
        decay = settings.weight_decay if isinstance(settings, NetworkSettings) else 0
        self.sgd = torch.optim.SGD(
            network.parameters(), momentum=settings.momentum, weight_decay=decay, fused=True
        )
        self.epoch = 0
        compute.tune(network)

    def epochs(self, checkpointer: Checkpointer = no_checkpoints) -> Iterator[int]:
        for epoch in checkpointer(self.settings.epochs, self):
            self.epoch = epoch
            yield epoch
            if not all(weight.isfinite().all() for weight in self.network.parameters()):
                raise DivergedError

    def through(self, batches: Tensor, uniforms: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """This epoch's steps, each with its learning rate set."""
        for step, draws in enumerate(zip(batches, uniforms, strict=True)):
            done = self.epoch + step / len(batches)
            self.sgd.param_groups[0]["lr"] = self.settings.rate(done, self.settings.epochs)
            yield draws

    def outputs(self, x: Tensor) -> Tensor:
        return self.compute.run(self.network.train(), x)

    @torch.no_grad()
    def predict(self, x: Tensor) -> Tensor:
        return self.compute.run(self.network.eval(), x)

    def learn(self, x: Tensor, label: Tensor, weight: Tensor | None = None) -> None:
        logit = self.outputs(x)[:, 0]
        self.descend(F.binary_cross_entropy_with_logits(logit, label.float(), weight))

    def descend(self, loss: Tensor) -> None:
        self.sgd.zero_grad()
        loss.backward()
        self.sgd.step()

    def state(self) -> Arrays:
        return to_arrays({"network": self.network, "sgd": self.sgd})

    def restore(self, state: Arrays) -> None:
        load_arrays({"network": self.network, "sgd": self.sgd}, state)
