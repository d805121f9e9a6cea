"""The fused kernel behind the same interface as the PyTorch engine.

Algorithm 1 in plain PyTorch, for any student module that gives one logit per row.
"""

import copy
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from fairteach.fit.students import Versions
from fairteach.gft.policy.estimators import Draws, Outcome, pick
from fairteach.gft.policy.kernel import compile_episode
from fairteach.gft.settings import SgdSettings
from fairteach.gft.students import NetworkStudent, TensorVersions
from fairteach.gft.training import Steps
from fairteach.metrics.classification import STRATA, SUMMED, Criterion
from fairteach.training.device import CPU, Compute


class TorchEngine:
    def __init__(
        self,
        versions: TensorVersions,
        settings: SgdSettings,
        criterion: Criterion,
        compute: Compute = CPU,
    ) -> None:
        self.versions, self.settings, self.compute = versions, settings, compute
        self.strata = torch.tensor(STRATA[criterion], dtype=torch.float32, device=versions.device)
        self.summed = criterion == SUMMED

    def teach(
        self, network: nn.Module, policy: nn.Sequential, draws: Draws, *, scored: bool = True
    ) -> Outcome:
        """Train `network` in place for one episode."""
        student = NetworkStudent(network, self.settings, self.compute)
        policy = copy.deepcopy(policy).requires_grad_(scored)
        policy.zero_grad()  # each step's `backward` adds to the gradient
        choices = [
            self.steps(student, policy, *draws.epoch(epoch, self.versions.device))
            for epoch in student.epochs()
        ]
        score = [part.grad.cpu().numpy() for part in policy.parameters() if part.grad is not None]
        return Outcome(score, torch.stack(choices).cpu().numpy())

    def steps(
        self, student: NetworkStudent, policy: nn.Module, batches: Tensor, uniforms: Tensor
    ) -> Tensor:
        """Returns the choices by [group, label, version]. The comments give Algorithm 1's lines."""
        versions, n_groups = self.versions, self.versions.n_groups
        choices = batches.new_zeros(n_groups * 2 * n_groups)
        for rows, uniform in student.through(batches, uniforms):  # 4: a minibatch,
            y, a = versions.label[rows], versions.group[rows]
            state = self.state(student.predict(versions.show(rows, a))[:, 0], y, a)  # 6: its state,

            log_pi = policy(state).log_softmax(1)  # 7: a version for each row,
            action = pick(log_pi.exp(), uniform)
            if log_pi.requires_grad:
                log_pi.gather(1, action[:, None]).sum().backward()
            choices.index_add_(0, (a * 2 + y) * n_groups + action, torch.ones_like(action))

            student.learn(versions.show(rows, action), y)  # 8: and a step on those versions.
        return choices.view(n_groups, 2, n_groups)

    def state(self, logit: Tensor, y: Tensor, a: Tensor) -> Tensor:
        """Eq. 11, one line for each row."""
        loss = F.binary_cross_entropy_with_logits(logit, y.float(), reduction="none")
        groups = F.one_hot(a, self.versions.n_groups).float()
        gap = self._batch_gap(logit > 0, y, groups)
        return torch.column_stack([y, groups, loss, gap.expand(len(y))])

    def _batch_gap(self, flagged: Tensor, y: Tensor, groups: Tensor) -> Tensor:
        """The gap that the batch can show: a group with no row in a stratum is left out."""
        members = self.strata[:, y]
        rates = (members * flagged) @ groups / (members @ groups)
        spreads = (rates.nan_to_num(0).amax(1) - rates.nan_to_num(1).amin(1)).clamp_min(0)
        return spreads.sum() if self.summed else spreads.max()


def by_policy(
    student: NetworkStudent, versions: TensorVersions, policy: nn.Sequential, criterion: Criterion
) -> Steps:
    """Algorithm 1, with a policy that no longer learns."""
    engine = TorchEngine(versions, student.settings, criterion, student.compute)
    fixed = copy.deepcopy(policy).requires_grad_(False).to(versions.device)
    return partial(engine.steps, student, fixed)


class KernelEngine:
    def __init__(self, versions: Versions, settings: SgdSettings, criterion: Criterion) -> None:
        self.versions = np.ascontiguousarray(versions.features, np.float32)
        self.label, self.group = (
            np.array(versions.label, np.int8),
            np.array(versions.group, np.int8),
        )
        self.settings, self.strata = settings, STRATA[criterion].astype(np.float32)
        self.summed = criterion == SUMMED

    def teach(
        self, student: nn.Linear, policy: nn.Sequential, draws: Draws, *, scored: bool = True
    ) -> Outcome:
        """Train `student` in place for one episode."""
        _, n_groups, n_features = self.versions.shape
        weights = parameters_to_vector(student.parameters()).detach().numpy()
        layers = tuple(parameter.detach().numpy() for parameter in policy.parameters())
        score = tuple(np.zeros_like(layer) for layer in layers)
        choices = np.zeros((self.settings.epochs, n_groups, 2, n_groups), np.int64)
        episode = compile_episode(draws.batches.shape[1], n_features, n_groups, len(layers[0]))
        episode(
            self.versions,
            self.label,
            self.group,
            self.strata,
            self.summed,
            draws.batches,
            draws.order,
            draws.uniforms,
            np.array(self.settings.epoch_rates, np.float32),
            np.float32(self.settings.momentum),
            weights,
            layers,
            scored,
            score,
            choices,
        )
        vector_to_parameters(torch.from_numpy(weights), student.parameters())
        return Outcome(list(score) if scored else [], choices)
