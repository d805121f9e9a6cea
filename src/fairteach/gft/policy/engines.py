"""Two engines that run an episode of Algorithm 1, behind one interface.

`TorchEngine` is the algorithm in plain PyTorch, for any student that gives one logit per row.
`KernelEngine` calls the compiled kernel, which does the same for a linear student, much faster.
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
    """Runs Algorithm 1 in PyTorch, on any device."""

    def __init__(
        self,
        versions: TensorVersions,
        settings: SgdSettings,
        criterion: Criterion,
        compute: Compute = CPU,
    ) -> None:
        self.versions = versions
        self.settings = settings
        self.compute = compute
        self.strata = torch.tensor(STRATA[criterion], dtype=torch.float32, device=versions.device)
        self.summed = criterion == SUMMED

    def teach(
        self, network: nn.Module, policy: nn.Sequential, draws: Draws, *, scored: bool = True
    ) -> Outcome:
        """Train `network` in place for one episode. If `scored`, also add up ∇ log π."""
        student = NetworkStudent(network, self.settings, self.compute)
        policy = copy.deepcopy(policy).requires_grad_(scored)
        policy.zero_grad()  # each step's `backward` adds to the gradient
        choices = []
        for epoch in student.epochs():
            batches, uniforms = draws.epoch(epoch, self.versions.device)
            choices.append(self.steps(student, policy, batches, uniforms))
        score = [part.grad.cpu().numpy() for part in policy.parameters() if part.grad is not None]
        return Outcome(score, torch.stack(choices).cpu().numpy())

    def steps(
        self, student: NetworkStudent, policy: nn.Module, batches: Tensor, uniforms: Tensor
    ) -> Tensor:
        """Run the loop of Algorithm 1, and count the choices by [group, label, version]."""
        versions = self.versions
        n_groups = versions.n_groups
        choices = batches.new_zeros(n_groups * 2 * n_groups)
        for rows, uniform in student.through(batches, uniforms):
            # Line 4: a minibatch.
            y = versions.label[rows]
            a = versions.group[rows]

            # Line 6: the student's state on the real rows.
            logit = student.predict(versions.show(rows, a))[:, 0]
            state = self.state(logit, y, a)

            # Line 7: the policy picks a version of each row.
            log_pi = policy(state).log_softmax(1)
            action = pick(log_pi.exp(), uniform)
            if log_pi.requires_grad:
                log_pi.gather(1, action[:, None]).sum().backward()
            cell = (a * 2 + y) * n_groups + action
            choices.index_add_(0, cell, torch.ones_like(action))

            # Line 8: the student takes a step on those versions.
            student.learn(versions.show(rows, action), y)
        return choices.view(n_groups, 2, n_groups)

    def state(self, logit: Tensor, y: Tensor, a: Tensor) -> Tensor:
        """Build each row's state, Eq. 11: label, group, cross-entropy and the batch's gap."""
        loss = F.binary_cross_entropy_with_logits(logit, y.float(), reduction="none")
        groups = F.one_hot(a, self.versions.n_groups).float()
        gap = self._batch_gap(logit > 0, y, groups)
        return torch.column_stack([y, groups, loss, gap.expand(len(y))])

    def _batch_gap(self, predictions: Tensor, y: Tensor, groups: Tensor) -> Tensor:
        """Measure the gap on one batch. A group with no row in a stratum is left out of it."""
        members = self.strata[:, y]
        rates = (members * predictions) @ groups / (members @ groups)
        highest = rates.nan_to_num(0).amax(1)
        lowest = rates.nan_to_num(1).amin(1)
        spreads = (highest - lowest).clamp_min(0)
        return spreads.sum() if self.summed else spreads.max()


def by_policy(
    student: NetworkStudent, versions: TensorVersions, policy: nn.Sequential, criterion: Criterion
) -> Steps:
    """Return the steps of Algorithm 1 for `student`, under a policy that no longer learns."""
    engine = TorchEngine(versions, student.settings, criterion, student.compute)
    fixed = copy.deepcopy(policy).requires_grad_(False).to(versions.device)
    return partial(engine.steps, student, fixed)


class KernelEngine:
    """Runs Algorithm 1 for a linear student in the compiled kernel, on a CPU."""

    def __init__(self, versions: Versions, settings: SgdSettings, criterion: Criterion) -> None:
        self.versions = np.ascontiguousarray(versions.features, np.float32)
        self.label = np.array(versions.label, np.int8)
        self.group = np.array(versions.group, np.int8)
        self.settings = settings
        self.strata = STRATA[criterion].astype(np.float32)
        self.summed = criterion == SUMMED

    def teach(
        self, student: nn.Linear, policy: nn.Sequential, draws: Draws, *, scored: bool = True
    ) -> Outcome:
        """Train `student` in place for one episode. If `scored`, also add up ∇ log π."""
        _, n_groups, n_features = self.versions.shape
        weights = parameters_to_vector(student.parameters()).detach().numpy()
        layers = tuple(parameter.detach().numpy() for parameter in policy.parameters())
        score = tuple(np.zeros_like(layer) for layer in layers)
        choices = np.zeros((self.settings.epochs, n_groups, 2, n_groups), np.int64)
        batch_size = draws.batches.shape[1]
        episode = compile_episode(batch_size, n_features, n_groups, hidden=len(layers[0]))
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
