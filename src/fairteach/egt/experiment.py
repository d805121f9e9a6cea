"""One experiment for any model: train it as usual, continue it by each method, and sample it."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from fairteach.data.storage import Arrays
from fairteach.egt.loss import EGTLoss, group_means
from fairteach.egt.settings import METHODS, Training
from fairteach.errors import InputError
from fairteach.training.checkpoints import Checkpointer, no_checkpoints
from fairteach.training.state import Parts, load_arrays, to_arrays

WITHOUT_GROUP = 0.1  # the share of training samples whose group is hidden from the model
WARM_UP = 0.05  # the share of a stage in which the rate rises. Then it falls to 0.
START, SPECIALIST = "start", "specialist"


class Conditional(nn.Module, ABC):
    """A generative model that is told a group. The number after the last group stands for none.

    It draws from torch's own generator, which the experiment seeds.
    """

    chunk = 256
    """How many samples it takes at a time, where nothing is trained."""

    @abstractmethod
    def losses(self, x: Tensor, groups: Tensor) -> Tensor:
        """Each sample's loss."""

    @abstractmethod
    def sample(self, groups: Tensor) -> Tensor:
        """One sample for each of `groups`."""


@dataclass(frozen=True)
class Grouped:
    x: Tensor
    groups: Tensor

    @classmethod
    def of(cls, x: np.ndarray, groups: np.ndarray, device: torch.device) -> Self:
        return cls(
            torch.from_numpy(x).to(device), torch.tensor(groups, dtype=torch.long, device=device)
        )


def requests(n_groups: int, settings: Training) -> np.ndarray:
    """The group that each sample is asked to be in."""
    counts = [settings.samples] * n_groups + [settings.samples_without_group]
    return np.repeat(np.arange(n_groups + 1), counts)


@dataclass(frozen=True)
class Stage:
    method: str
    steps: int
    group: int = 0
    """Of a specialist."""


class Comparison:
    """All methods start from the same weights, and get the same steps and random numbers.

    A specialist is that start, continued on one group alone. The least validation loss that it
    reaches is the group's reference.
    """

    def __init__(
        self, model: Conditional, train: Grouped, validation: Grouped, settings: Training, seed: int
    ) -> None:
        self.model, self.train, self.validation = model, train, validation
        self.settings, self.seed, self.device = settings, seed, train.x.device
        groups, held_out = (part.groups.cpu().numpy() for part in (train, validation))
        self.n_groups = int(groups.max()) + 1
        self.members = [np.flatnonzero(groups == group) for group in range(self.n_groups)]
        self.shares = torch.tensor(np.bincount(groups) / len(groups), device=self.device).float()
        rng = np.random.default_rng(seed)
        self.checked = [
            rng.permutation(np.flatnonzero(held_out == group))[: settings.check_size]
            for group in range(self.n_groups)
        ]
        self.results: Arrays = {"reference": np.full(self.n_groups, np.inf)}
        self.start: Arrays = {}
        self._reset()

    def run(self, checkpointer: Checkpointer = no_checkpoints) -> Arrays:
        """`reference`, and each method's `samples/` and validation `losses/`, and the `weights`."""
        steps, checks = self.settings.continued_steps, self.settings.checks
        stages = [
            Stage(START, self.settings.steps),
            *(Stage(SPECIALIST, steps, group) for group in range(self.n_groups)),
            *(Stage(method, steps) for method in METHODS),
        ]
        size = math.ceil(steps / checks)
        rounds = [
            (stage, range(first, min(first + size, stage.steps)))
            for stage in stages
            for first in range(0, stage.steps, size)
        ]
        for number in checkpointer(len(rounds), self):
            self._round(*rounds[number])
        return self.results

    def state(self) -> Arrays:
        kept = {"start": self.start, "results": self.results}
        named = {f"{kind}/{key}": each for kind in kept for key, each in kept[kind].items()}
        return to_arrays(self._parts()) | named

    def restore(self, state: Arrays) -> None:
        load_arrays(self._parts(), state)
        self.start, self.results = (
            {key.removeprefix(kind): state[key].copy() for key in state if key.startswith(kind)}
            for kind in ("start/", "results/")
        )

    def _parts(self) -> Parts:
        return {"model": self.model, "optimiser": self.optimiser, "calibrated": self.calibrated}

    def _reset(self) -> None:
        self.optimiser = torch.optim.Adam(self.model.parameters(), betas=(0.9, 0.99), fused=True)
        reference = torch.tensor(np.nan_to_num(self.results["reference"], posinf=0))
        self.calibrated = EGTLoss("minmax", reference=reference).to(self.device).eval()

    def _round(self, stage: Stage, steps: range) -> None:
        if steps.start == 0 and stage.method != START:
            load_arrays({"model": self.model}, self.start)
            self._reset()
        rng = np.random.default_rng([self.seed, stage.method == START, steps.start])
        torch.manual_seed(int(rng.integers(2**31)))
        self.model.train()
        for step in steps:
            self._step(stage, step, rng)
        self.model.eval()

        if stage.method == SPECIALIST and 2 * steps.stop >= stage.steps:
            reference = self.results["reference"]
            reference[stage.group] = min(reference[stage.group], self._check(stage.group).item())
        if stage.method == "calibrated":
            self.calibrated.update(self._check_all())
        if steps.stop == stage.steps and stage.method == START:
            self.start = to_arrays({"model": self.model})
        if steps.stop == stage.steps and stage.method in METHODS:
            self.results["weights"] = self.calibrated.weights.cpu().numpy()
            self.results[f"losses/{stage.method}"] = self._check_all().cpu().numpy()
            self.results[f"samples/{stage.method}"] = self._sample()

    def _step(self, stage: Stage, step: int, rng: np.random.Generator) -> None:
        peak = (
            self.settings.learning_rate if stage.method == START else self.settings.continued_rate
        )
        rising, falling = (step + 1) / (WARM_UP * stage.steps), 1 - step / stage.steps
        self.optimiser.param_groups[0]["lr"] = peak * min(rising, falling)
        rows = torch.tensor(self._batch(stage, rng), device=self.device)
        groups = self.train.groups[rows]
        hidden = torch.rand(len(rows), device=self.device) < WITHOUT_GROUP
        losses = self.model.losses(self.train.x[rows], groups.masked_fill(hidden, self.n_groups))
        self.optimiser.zero_grad()
        self._objective(stage.method, losses, groups).backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 1.0, foreach=True)
        self.optimiser.step()

    def _batch(self, stage: Stage, rng: np.random.Generator) -> np.ndarray:
        size = self.settings.batch_size
        if stage.method in (START, "ordinary"):
            return rng.integers(len(self.train.x), size=size)
        if stage.method == SPECIALIST:
            return rng.choice(self.members[stage.group], size)
        each = math.ceil(size / self.n_groups)
        return np.concatenate([rng.choice(members, each) for members in self.members])

    def _objective(self, method: str, losses: Tensor, groups: Tensor) -> Tensor:
        if method not in ("minmax", "regularised", "calibrated"):
            return losses.mean()
        by_group = group_means(losses, groups, self.n_groups)
        if method == "regularised":
            return EGTLoss(weight=self.settings.weight)(by_group, self.shares @ by_group)
        return self.calibrated(by_group) if method == "calibrated" else EGTLoss("minmax")(by_group)

    @torch.no_grad()
    def _check(self, group: int) -> Tensor:
        """A group's validation loss, always with the same noise, which so cancels in an excess."""
        torch.manual_seed(self.seed)
        rows = torch.tensor(self.checked[group], device=self.device)
        x, groups = self.validation.x, self.validation.groups
        parts = [self.model.losses(x[some], groups[some]) for some in rows.split(self.model.chunk)]
        if not (loss := torch.cat(parts).mean()).isfinite():
            raise InputError("Training diverged. Lower `learning_rate` and `continued_rate`.")
        return loss

    def _check_all(self) -> Tensor:
        return torch.stack([self._check(group) for group in range(self.n_groups)])

    @torch.no_grad()
    def _sample(self) -> np.ndarray:
        asked = torch.tensor(requests(self.n_groups, self.settings), device=self.device)
        parts = []
        for number, groups in enumerate(asked.split(self.model.chunk)):
            torch.manual_seed(self.seed + 2**32 // 3 + number * 2**16)
            parts.append(self.model.sample(groups).cpu().numpy())
        return np.concatenate(parts)
