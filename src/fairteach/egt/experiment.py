"""One experiment for any model: train it as usual, continue it by each method, and sample it.

Stage               Its batches        Its loss
start               as the data come   the mean
specialists         of one group       the mean
ordinary            as the data come   the mean
reweighted          equal in groups    the mean
reweighted_longer   equal in groups    the mean, for as many steps as all the specialists take
minmax              equal in groups    the largest of the groups' losses
regularised         equal in groups    the overall loss, plus the differences between groups
calibrated          equal in groups    min-max of each group's loss above its specialist's
minmax_by_noise     equal in groups    min-max of the groups' losses, at each level of noise
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from fairteach.data.storage import Arrays
from fairteach.egt.loss import EGTLoss, group_means
from fairteach.egt.settings import BY_NOISE, METHODS, SELECTED, SPECIALISTS, Training
from fairteach.errors import InputError
from fairteach.training.checkpoints import Checkpointer, no_checkpoints
from fairteach.training.tensors import Parts, load_arrays, to_arrays

WITHOUT_GROUP = 0.1  # the share of training samples whose group is hidden from the model
WARM_UP = 0.05  # the share of a stage in which the rate rises. Then it falls to 0.
START = "start"
SEEDS_OF_SAMPLES = 1
SEEDS_OF_POOLS = 2


class Conditional(nn.Module, ABC):
    """A generative model that is told a group. The number after the last group stands for none.

    It draws from torch's own generator, which the experiment seeds.
    """

    chunk = 256
    """How many samples it takes at a time, where nothing is trained."""
    noise_levels = 1
    """Into how many ranges a diffusion model divides the noise of its training."""

    @abstractmethod
    def losses(self, x: Tensor, groups: Tensor) -> Tensor:
        """Return each sample's loss."""

    @abstractmethod
    def sample(self, groups: Tensor) -> Tensor:
        """Draw one sample for each of `groups`."""

    def losses_and_levels(self, x: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
        """Return each sample's loss, and which of the `noise_levels` it was taken at."""
        return self.losses(x, groups), torch.zeros_like(groups)

    @torch.no_grad()
    def draw(self, groups: np.ndarray, seed: list[int]) -> np.ndarray:
        """Sample a chunk at a time. With one `seed`, all methods get the same random numbers."""
        device = next(self.parameters()).device
        parts = []
        for number, chunk in enumerate(torch.tensor(groups, device=device).split(self.chunk)):
            torch.manual_seed(int(np.random.default_rng([*seed, number]).integers(2**31)))
            parts.append(self.sample(chunk).cpu().numpy())
        return np.concatenate(parts)


@dataclass(frozen=True)
class Grouped:
    """Encoded samples and their groups, on one device."""

    x: Tensor
    groups: Tensor

    @classmethod
    def of(cls, x: np.ndarray, groups: np.ndarray, device: torch.device) -> Self:
        """Move the arrays to the device."""
        group_numbers = torch.tensor(groups, dtype=torch.long, device=device)
        return cls(torch.from_numpy(x).to(device), group_numbers)


def requests(n_groups: int, settings: Training) -> np.ndarray:
    """Return the group that each sample is asked to be in. `n_groups` stands for none."""
    counts = [settings.samples] * n_groups + [settings.samples_without_group]
    return np.repeat(np.arange(n_groups + 1), counts)


def draw_pool(
    model: Conditional, stored: Arrays, method: str, counts: np.ndarray, seed: int
) -> np.ndarray:
    """Draw so many samples of each group, from the weights that `Comparison` stored of a method."""
    model.eval()
    parts = []
    for group, count in enumerate(counts):
        load_arrays({_stored_name(method, group): model}, stored)
        parts.append(model.draw(np.full(count, group), [seed, SEEDS_OF_POOLS, group]))
    return np.concatenate(parts)


def _stored_name(method: str, group: int) -> str:
    return f"models/{method}/{group}" if method == SPECIALISTS else f"models/{method}"


@dataclass(frozen=True)
class Stage:
    """A run of training steps with one kind of batch and one loss."""

    method: str
    steps: int
    group: int = 0
    """The group, if the stage trains a specialist."""


class Comparison:
    """Trains one model by every method, from the same weights, steps and random numbers.

    A specialist is that start, continued on one group alone. The least validation loss that it
    reaches in its second half is the group's reference.
    """

    def __init__(
        self, model: Conditional, train: Grouped, validation: Grouped, settings: Training, seed: int
    ) -> None:
        self.model = model
        self.train = train
        self.validation = validation
        self.settings = settings
        self.seed = seed
        self.device = train.x.device

        groups = train.groups.cpu().numpy()
        self.n_groups = int(groups.max()) + 1
        self.members = [np.flatnonzero(groups == group) for group in range(self.n_groups)]
        self.shares = torch.tensor(np.bincount(groups) / len(groups), device=self.device).float()

        rng = np.random.default_rng(seed)
        validation_groups = validation.groups.cpu().numpy()
        self.validation_rows = [
            rng.permutation(np.flatnonzero(validation_groups == group))[: settings.check_size]
            for group in range(self.n_groups)
        ]

        self.methods = [*METHODS, BY_NOISE] if model.noise_levels > 1 else list(METHODS)
        self.results: Arrays = {"reference": np.full(self.n_groups, np.inf)}
        self.start: Arrays = {}
        self._reset()

    def run(self, checkpointer: Checkpointer = no_checkpoints) -> Arrays:
        """Run every stage, and return the results.

        They are each group's `reference`, each method's `samples/<method>` and validation
        `losses/<method>`, the groups' final `weights` under the calibrated method, and under
        `models/` what `draw_pool` needs. The specialists have no samples without a group.
        """
        rounds = self._rounds()
        for number in checkpointer(len(rounds), self):
            stage, steps = rounds[number]
            self._train(stage, steps)
            self._record(stage, steps.stop)
        return self.results

    def steps(self, method: str) -> int:
        """Count all the training steps that a method needs, those of the start among them."""
        needed = {START, method, SPECIALISTS} if method == "calibrated" else {START, method}
        return sum(stage.steps for stage in self._stages() if stage.method in needed)

    def state(self) -> Arrays:
        """Return all that a checkpoint must hold."""
        start = {f"start/{key}": array for key, array in self.start.items()}
        results = {f"results/{key}": array for key, array in self.results.items()}
        return to_arrays(self._parts()) | start | results

    def restore(self, state: Arrays) -> None:
        """Go back to a checkpoint's state."""
        load_arrays(self._parts(), state)
        self.start = _under("start/", state)
        self.results = _under("results/", state)

    def _stages(self) -> list[Stage]:
        continued = self.settings.continued_steps
        stages = [Stage(START, self.settings.steps)]
        stages += [Stage(SPECIALISTS, continued, group) for group in range(self.n_groups)]
        for method in self.methods:
            times = self.n_groups if method == "reweighted_longer" else 1
            stages.append(Stage(method, times * continued))
        return stages

    def _rounds(self) -> list[tuple[Stage, range]]:
        """Cut the stages into rounds, after each of which the model can be checked and saved."""
        length = math.ceil(self.settings.continued_steps / self.settings.checks)
        rounds = []
        for stage in self._stages():
            for first in range(0, stage.steps, length):
                rounds.append((stage, range(first, min(first + length, stage.steps))))
        return rounds

    def _parts(self) -> Parts:
        losses = {"calibrated": self.calibrated, "by_noise": self.by_noise}
        return {"model": self.model, "optimiser": self.optimiser, **losses}

    def _reset(self) -> None:
        """Give a stage a fresh optimiser, and a calibrated loss at the references so far."""
        self.optimiser = torch.optim.Adam(self.model.parameters(), betas=(0.9, 0.99), fused=True)
        reference = torch.tensor(np.nan_to_num(self.results["reference"], posinf=0))
        self.calibrated = EGTLoss("minmax", reference=reference).to(self.device).eval()
        raw = torch.zeros(self.model.noise_levels, self.n_groups)
        self.by_noise = EGTLoss("minmax", reference=raw).to(self.device)

    def _train(self, stage: Stage, steps: range) -> None:
        if steps.start == 0 and stage.method != START:
            load_arrays({"model": self.model}, self.start)
            self._reset()
        # A round has its own seed, so a resumed run draws the same numbers. The methods share it.
        rng = np.random.default_rng([self.seed, stage.method == START, steps.start])
        torch.manual_seed(int(rng.integers(2**31)))
        self.model.train()
        for step in steps:
            self._step(stage, step, rng)
        self.model.eval()

    def _record(self, stage: Stage, steps_done: int) -> None:
        """Check the model after a round, and keep what a finished stage leaves."""
        if stage.method == SPECIALISTS and 2 * steps_done >= stage.steps:
            loss = self._validation_loss(stage.group).item()
            reference = self.results["reference"]
            reference[stage.group] = min(reference[stage.group], loss)
        if stage.method == "calibrated":
            self.calibrated.update(self._validation_losses())

        if steps_done == stage.steps:
            self._finish(stage)

    def _finish(self, stage: Stage) -> None:
        """Keep what a stage leaves: its weights if they are needed again, and its samples."""
        method = stage.method
        if method == START:
            self.start = to_arrays({"model": self.model})
            return
        if method in SELECTED.values():
            self.results |= to_arrays({_stored_name(method, stage.group): self.model})
        if method == "calibrated":
            self.results["weights"] = self.calibrated.weights.cpu().numpy()

        groups = [stage.group] if method == SPECIALISTS else list(range(self.n_groups))
        for group in groups:
            self._append(f"losses/{method}", self._validation_loss(group)[None].cpu().numpy())
        asked = requests(self.n_groups, self.settings)
        for group in groups if method == SPECIALISTS else [*groups, self.n_groups]:
            samples = self.model.draw(asked[asked == group], [self.seed, SEEDS_OF_SAMPLES, group])
            self._append(f"samples/{method}", samples)

    def _append(self, key: str, values: np.ndarray) -> None:
        self.results[key] = np.concatenate([self.results.get(key, values[:0]), values])

    def _learning_rate(self, stage: Stage, step: int) -> float:
        settings = self.settings
        peak = settings.learning_rate if stage.method == START else settings.continued_rate
        rising = (step + 1) / (WARM_UP * stage.steps)
        falling = 1 - step / stage.steps
        return peak * min(rising, falling)

    def _step(self, stage: Stage, step: int, rng: np.random.Generator) -> None:
        self.optimiser.param_groups[0]["lr"] = self._learning_rate(stage, step)
        rows = torch.tensor(self._batch(stage, rng), device=self.device)
        groups = self.train.groups[rows]
        hidden = torch.rand(len(rows), device=self.device) < WITHOUT_GROUP
        told = groups.masked_fill(hidden, self.n_groups)
        losses, levels = self.model.losses_and_levels(self.train.x[rows], told)
        self.optimiser.zero_grad()
        self._objective(stage.method, losses, groups, levels).backward()
        nn.utils.clip_grad_norm_(self.model.parameters(), 1.0, foreach=True)
        self.optimiser.step()

    def _batch(self, stage: Stage, rng: np.random.Generator) -> np.ndarray:
        size = self.settings.batch_size
        if stage.method in (START, "ordinary"):
            return rng.integers(len(self.train.x), size=size)
        if stage.method == SPECIALISTS:
            return rng.choice(self.members[stage.group], size)
        per_group = math.ceil(size / self.n_groups)
        return np.concatenate([rng.choice(members, per_group) for members in self.members])

    def _objective(self, method: str, losses: Tensor, groups: Tensor, levels: Tensor) -> Tensor:
        if method == BY_NOISE:
            n_levels = self.model.noise_levels
            cells = group_means(losses, levels * self.n_groups + groups, n_levels * self.n_groups)
            return self.by_noise(cells.view(n_levels, self.n_groups)) / n_levels
        if method not in ("minmax", "regularised", "calibrated"):
            return losses.mean()
        by_group = group_means(losses, groups, self.n_groups)
        # The raw methods take losses for divergences, which they are not, to show what that does.
        if method == "regularised":
            regularised = EGTLoss(divergences=True, weight=self.settings.weight)
            return regularised(by_group, self.shares @ by_group)
        if method == "minmax":
            return EGTLoss("minmax", divergences=True)(by_group)
        return self.calibrated(by_group)

    @torch.no_grad()
    def _validation_loss(self, group: int) -> Tensor:
        """Return a group's loss, always under the same noise, which so cancels in an excess."""
        torch.manual_seed(self.seed)
        rows = torch.tensor(self.validation_rows[group], device=self.device)
        losses = [
            self.model.losses(self.validation.x[chunk], self.validation.groups[chunk])
            for chunk in rows.split(self.model.chunk)
        ]
        loss = torch.cat(losses).mean()
        if not loss.isfinite():
            raise InputError("Training diverged. Lower `learning_rate` and `continued_rate`.")
        return loss

    def _validation_losses(self) -> Tensor:
        return torch.stack([self._validation_loss(group) for group in range(self.n_groups)])


def _under(prefix: str, arrays: Arrays) -> Arrays:
    """Copy the arrays whose keys have this prefix, and drop it."""
    keys = [key for key in arrays if key.startswith(prefix)]
    return {key.removeprefix(prefix): arrays[key].copy() for key in keys}
