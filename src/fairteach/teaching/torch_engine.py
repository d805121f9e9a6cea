"""Algorithm 1 in plain PyTorch, for any student module that gives one logit per row."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.metrics.classification import STRATA, Criterion
from fairteach.teaching.episode import Draws, Outcome
from fairteach.teaching.lesson import Lesson
from fairteach.teaching.settings import SgdSettings


class TorchEngine:
    def __init__(self, lesson: Lesson, settings: SgdSettings, criterion: Criterion) -> None:
        self.versions = torch.tensor(lesson.versions, dtype=torch.float32)
        self.label, self.group = torch.tensor(lesson.label), torch.tensor(lesson.group)
        self.n_groups, self.settings = lesson.n_groups, settings
        self.strata = torch.tensor(STRATA[criterion], dtype=torch.float32)

    def teach(self, student: nn.Module, policy: nn.Sequential, draws: Draws) -> Outcome:
        """Train `student` in place for one episode. The comments give Algorithm 1's lines."""
        sgd = torch.optim.SGD(student.parameters(), momentum=self.settings.momentum)
        score = [torch.zeros_like(parameter) for parameter in policy.parameters()]
        for parameter, total in zip(policy.parameters(), score, strict=True):
            parameter.grad = total  # each `backward` adds to it
        choices = np.zeros((self.settings.epochs, self.n_groups, 2, self.n_groups), np.int64)
        for epoch, rate in enumerate(self.settings.epoch_rates):
            sgd.param_groups[0]["lr"] = rate
            for batch, uniform in zip(draws.order[epoch], draws.uniforms[epoch], strict=True):
                rows = torch.tensor(draws.batches[batch])  # 4: a minibatch,
                y, a = self.label[rows], self.group[rows]
                state = self.state(student, self.versions[rows, a], y, a)  # 6: its state,

                log_pi = policy(state).log_softmax(1)  # 7: a version for each row,
                action = (log_pi.exp().cumsum(1)[:, :-1] <= torch.tensor(uniform)[:, None]).sum(1)
                log_pi.gather(1, action[:, None]).sum().backward()
                np.add.at(choices[epoch], (a.numpy(), y.numpy(), action.numpy()), 1)

                sgd.zero_grad()  # 8: and one step of the student on those versions.
                logit = student(self.versions[rows, action]).flatten()
                F.binary_cross_entropy_with_logits(logit, y.float()).backward()
                sgd.step()
        return Outcome([total.numpy() for total in score], choices)

    @torch.no_grad()
    def state(self, student: nn.Module, x: Tensor, y: Tensor, a: Tensor) -> Tensor:
        """Eq. 11, one line for each row."""
        logit = student.eval()(x).flatten()
        student.train()
        loss = F.binary_cross_entropy_with_logits(logit, y.float(), reduction="none")
        groups = F.one_hot(a, self.n_groups).float()
        gap = self._batch_gap(logit > 0, y, groups)
        return torch.column_stack([y, groups, loss, gap.expand(len(y))])

    def _batch_gap(self, flagged: Tensor, y: Tensor, groups: Tensor) -> Tensor:
        """The largest gap that the batch can show: a group with no row in a stratum is left out."""
        members = self.strata[:, y]
        rates = (members * flagged) @ groups / (members @ groups)
        return (rates.nan_to_num(0).amax(1) - rates.nan_to_num(1).amin(1)).max().clamp_min(0)
