"""Algorithm 1 in plain PyTorch, for any student module that gives one logit per row."""

import copy
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.metrics.classification import STRATA, SUMMED, Criterion
from fairteach.teaching.policy.episode import Draws, Outcome, pick
from fairteach.teaching.settings import SgdSettings
from fairteach.teaching.students.network import Student
from fairteach.teaching.students.training import Steps
from fairteach.teaching.tensor_versions import TensorVersions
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
        student = Student(network, self.settings, self.compute)
        policy = copy.deepcopy(policy).requires_grad_(scored)
        policy.zero_grad()  # each step's `backward` adds to the gradient
        choices = [
            self.steps(student, policy, *draws.epoch(epoch, self.versions.device))
            for epoch in student.epochs()
        ]
        score = [part.grad.cpu().numpy() for part in policy.parameters() if part.grad is not None]
        return Outcome(score, torch.stack(choices).cpu().numpy())

    def steps(
        self, student: Student, policy: nn.Module, batches: Tensor, uniforms: Tensor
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
    student: Student, versions: TensorVersions, policy: nn.Sequential, criterion: Criterion
) -> Steps:
    """Algorithm 1, with a policy that no longer learns."""
    engine = TorchEngine(versions, student.settings, criterion, student.compute)
    fixed = copy.deepcopy(policy).requires_grad_(False).to(versions.device)
    return partial(engine.steps, student, fixed)
