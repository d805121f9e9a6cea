"""What a generator for tables and one for images share: its networks, its loss and its training.

`Networks` are the four of Figure 1. The terms of Table 1 follow, and `Trainer` minimises them in
the three phases of §4.3.

Throughout the generator, `x` are rows or images, `a` their one-hot groups, `u` their codes,
`target` their new groups, and `fake` their counterfactuals.
"""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import SGD, Adam, Optimizer

from fairteach.data.storage import Arrays
from fairteach.egt.loss import EGTLoss
from fairteach.errors import InputError
from fairteach.gft.settings import AdversarySettings, FinetuneSettings, TrainingSettings
from fairteach.training.checkpoints import Checkpointer, no_checkpoints
from fairteach.training.device import seed_for
from fairteach.training.tensors import Parts, Pixels, load_arrays, to_arrays

Weighted = dict[str, tuple[float, Tensor]]
"""Loss terms by name, each with its weight."""

Terms = dict[str, Tensor]
History = dict[str, list[float]]
"""Each term's mean in each epoch."""


class Code(NamedTuple):
    """The Gaussian q(U | X), and what passes around U on a U-Net connection."""

    mean: Tensor
    log_variance: Tensor
    skip: Tensor | None = None


class Networks(nn.Module, ABC):
    """The encoder q(U | X), the decoder p(X | U, A), the critic D and the adversary p(A | U)."""

    encoder: nn.Module
    decoder: nn.Module
    critic: nn.Module
    adversary: nn.Module
    settings: TrainingSettings

    @abstractmethod
    def encode(self, x: Tensor, a: Tensor) -> Code:
        """Return q(U | X)."""

    @abstractmethod
    def reconstruct_and_move(
        self, x: Tensor, a: Tensor, target: Tensor, code: Code, u: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return -log p(x | u, a) up to a constant (Eq. 5), and the counterfactuals (Eq. 3)."""

    @abstractmethod
    def added_terms(
        self, x: Tensor, a: Tensor, target: Tensor, code: Code, fake: Tensor
    ) -> Weighted:
        """Return the terms of the generator's loss that are not the paper's."""

    def players(self) -> dict[str, list[nn.Module]]:
        """Return the networks that learn by Adam, under the name of the loss that they share."""
        return {"generator": [self.encoder, self.decoder], "critic": [self.critic]}

    def run(self, network: nn.Module, x: Tensor) -> Tensor:
        """Run one of the networks. A subclass may do so in another number format."""
        return network(x)

    def critic_scores(self, x: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
        """Return D(x), and the logits of the attribute head D_A on the same last hidden layer."""
        scores, attribute_logits = self.run(self.critic, x).chunk(2, 1)
        sees_group = self.settings.additions.critic_sees_group
        score = (scores * a).sum(1) if sees_group else scores[:, 0]
        return score, attribute_logits

    def guess_group(self, u: Tensor) -> Tensor:
        """Return the adversary's logits of p(A | U)."""
        return self.run(self.adversary, u)


def kl_to_prior(mean: Tensor, log_variance: Tensor) -> Tensor:
    """Compute KL(q(U | X) ‖ N(0, I)) for each row: the second term of Eq. 5."""
    return 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).flatten(1).sum(1)


def mutual_information(adversary_logits: Tensor, prior: Tensor) -> Tensor:
    """Compute L_mu, Eq. 6, in a bounded form: I(A; U) = E KL(p(A | U) ‖ p(A)).

    The adversary stands for p(A | U), and `prior` is p(A).
    """
    log_p = adversary_logits.log_softmax(1)
    return (log_p.exp() * (log_p - prior.log())).sum(1).mean()


def gradient_penalty(critic: Callable[[Tensor], Tensor], real: Tensor, fake: Tensor) -> Tensor:
    """Compute L_gp: the penalty on a critic's slope above 1, between real and fake rows."""
    one_for_each_row = [len(real)] + [1] * (real.ndim - 1)
    share = torch.rand(one_for_each_row, device=real.device)
    between = torch.lerp(real, fake, share).requires_grad_()
    (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    return F.relu(slope.flatten(1).norm(dim=1) - 1).square().mean()


def group_mmd(u: Tensor, a: Tensor) -> Tensor:
    """Estimate the mean squared maximum mean discrepancy between a group's codes and all codes.

    The Gaussian kernel is estimated by random Fourier features, so the cost is linear in the batch.
    """
    u = u.flatten(1)
    frequencies = torch.randn(u.shape[1], 32, device=u.device) * 0.5
    phases = u @ frequencies
    features = torch.cat([phases.cos(), phases.sin()], 1)
    group_sizes = a.sum(0).clamp_min(1)
    group_means = a.T @ (features - features.mean(0)) / group_sizes[:, None]
    return 2 * group_means.square().mean()


class Trainer:
    """Trains `networks` in place on `x`, encoded rows or images, with one-hot groups `a`.

    Each phase starts its own optimisers, so phases give the same result in one process or three.
    """

    def __init__(self, networks: Networks, x: Tensor | Pixels, a: Tensor, seed: int) -> None:
        self.networks = networks
        self.x = x
        self.a = a
        self.seed = seed
        self.settings = networks.settings
        self.weights = networks.settings.weights
        self.prior = a.mean(0)  # p(A)
        self.optimisers: dict[str, Optimizer] = {}
        self.history: History = {}

    def pretrain(self, checkpointer: Checkpointer = no_checkpoints) -> History:
        """Run phase a: L_a = L_lb + L_wgan + L_cls + L_gp + L_L2."""
        self.optimisers = self._adam(self.settings.learning_rate)
        return self._run(0, self.settings.epochs, self._generator_step, checkpointer)

    def fit_adversary(
        self, settings: AdversarySettings, checkpointer: Checkpointer = no_checkpoints
    ) -> History:
        """Run phase b: L_att + L_L2, with the encoder fixed."""
        self.optimisers = self._sgd(settings.learning_rate)

        def step(x: Tensor, a: Tensor) -> Terms:
            with torch.no_grad():
                u = self.networks.encode(x, a).mean
            return self._adversary_step(u, a)

        return self._run(1, settings.epochs, step, checkpointer)

    def finetune(
        self,
        settings: FinetuneSettings,
        adversary: AdversarySettings,
        checkpointer: Checkpointer = no_checkpoints,
    ) -> History:
        """Run phase c: L_c = L_a + L_mu.

        The adversary keeps learning, or it would be easy to fool.
        """
        self.optimisers = self._adam(settings.learning_rate) | self._sgd(adversary.learning_rate)

        def step(x: Tensor, a: Tensor) -> Terms:
            return self._generator_step(x, a, settings)

        return self._run(2, settings.epochs, step, checkpointer)

    def _generator_step(
        self, x: Tensor, a: Tensor, finetune: FinetuneSettings | None = None
    ) -> Terms:
        """Update the critic, and then the encoder and decoder on L_a, or on L_c if `finetune`."""
        networks = self.networks
        weights = self.weights
        code = networks.encode(x, a)
        u = code.mean + torch.randn_like(code.mean) * (code.log_variance / 2).exp()
        target = self._other_groups(a)
        reconstruction, fake = networks.reconstruct_and_move(x, a, target, code, u)

        opponent_terms = self._critic_step(fake.detach(), target)
        score, attribute_logits = networks.critic_scores(fake, target)
        terms = {
            "reconstruction": (1.0, reconstruction),  # Eq. 5
            "kl": (weights.kl, kl_to_prior(code.mean, code.log_variance).mean()),  # Eq. 5
            "wgan": (weights.wgan, -score.mean()),  # Eq. 8
            "attribute": (weights.attribute, F.cross_entropy(attribute_logits, target)),  # Eq. 9
            **self._added_terms(x, a, target, code, fake),
        }
        if finetune:
            opponent_terms |= self._adversary_step(code.mean.detach(), a)
            leak = mutual_information(networks.guess_group(code.mean), self.prior)  # Eq. 6
            terms["mutual_information"] = (finetune.mutual_information, leak)
            if finetune.egt != "none":
                egt = EGTLoss(finetune.egt, divergences=True, weight=finetune.egt_weight)
                distances = self._group_distances(score, target)
                terms["wgan"] = (weights.wgan, egt(distances, -score.mean()))

        loss = torch.stack([weight * term for weight, term in terms.values()]).sum()
        self._descend("generator", loss)
        return opponent_terms | {name: term for name, (_, term) in terms.items()}

    def _added_terms(
        self, x: Tensor, a: Tensor, target: Tensor, code: Code, fake: Tensor
    ) -> Weighted:
        return self.networks.added_terms(x, a, target, code, fake)

    def _critic_step(self, fake: Tensor, target: Tensor) -> Terms:
        """Update the critic D on Eq. 8 with L_gp, and its attribute head D_A on Eq. 9."""
        # Each counterfactual is compared with a real row of the group that it was moved into.
        real = self._real_rows(target)
        groups = target.repeat(2, 1)
        scores, attribute_logits = self.networks.critic_scores(torch.cat([real, fake]), groups)
        real_score, fake_score = scores.chunk(2)
        distance = real_score.mean() - fake_score.mean()  # Eq. 8

        def critic(x: Tensor) -> Tensor:
            return self.networks.critic_scores(x, target)[0]

        penalty = gradient_penalty(critic, real, fake)
        seen = len(real) if self.settings.additions.head_sees_only_real else len(groups)
        attribute = F.cross_entropy(attribute_logits[:seen], groups[:seen])  # Eq. 9
        self._descend("critic", -distance + self.weights.gradient_penalty * penalty + attribute)
        return {"wasserstein": distance, "gradient_penalty": penalty}

    def _group_distances(self, fake_score: Tensor, target: Tensor) -> Tensor:
        """Compute Eq. 8 for each group: the critic's estimate of its Wasserstein distance."""
        with torch.no_grad():
            real_score, _ = self.networks.critic_scores(self._real_rows(target), target)
        return (real_score - fake_score) @ target / target.sum(0).clamp_min(1)

    def _adversary_step(self, u: Tensor, a: Tensor) -> Terms:
        """Update the adversary on L_att, Eq. 7."""
        loss = F.cross_entropy(self.networks.guess_group(u), a)
        self._descend("adversary", loss)
        return {"adversary": loss}

    def _other_groups(self, a: Tensor) -> Tensor:
        """Draw a' for each row: one of the groups that it is not in, uniformly."""
        n_rows, n_groups = a.shape
        shift = torch.randint(1, n_groups, (n_rows,), device=a.device)
        return F.one_hot((a.argmax(1) + shift) % n_groups, n_groups).float()

    def _real_rows(self, a: Tensor) -> Tensor:
        """Draw a real row from each of the groups `a`."""
        group = a.argmax(1)
        offset = torch.randint(2**31, group.shape, device=a.device) % self._group_sizes[group]
        return self.x[self._rows_by_group[self._group_starts[group] + offset]]

    def _adam(self, rate: float) -> dict[str, Optimizer]:
        """Make an optimiser for each player. Its weight decay is L_L2."""
        optimisers: dict[str, Optimizer] = {}
        for name, networks in self.networks.players().items():
            parameters = nn.ModuleList(networks).parameters()
            optimisers[name] = Adam(
                parameters, rate, betas=(0.5, 0.99), weight_decay=self.weights.l2, fused=True
            )
        return optimisers

    def _sgd(self, rate: float) -> dict[str, Optimizer]:
        """Make the adversary's optimiser. Its weight decay is L_L2."""
        parameters = self.networks.adversary.parameters()
        sgd = SGD(parameters, rate, momentum=0.9, weight_decay=self.weights.l2, fused=True)
        return {"adversary": sgd}

    def _descend(self, name: str, loss: Tensor) -> None:
        """Take one step of the optimiser `name`. No other network gets a gradient."""
        optimiser = self.optimisers[name]
        optimiser.zero_grad()
        loss.backward(inputs=optimiser.param_groups[0]["params"])
        optimiser.step()

    def _run(
        self,
        phase: int,
        epochs: int,
        step: Callable[[Tensor, Tensor], Terms],
        checkpointer: Checkpointer,
    ) -> History:
        """Run one phase. Each epoch seeds itself, so that a phase can resume at any."""
        self._rows_by_group = self.a.argmax(1).argsort(stable=True)
        self._group_sizes = self.a.sum(0).long()
        self._group_starts = self._group_sizes.cumsum(0) - self._group_sizes
        self.history = defaultdict(list)
        self.networks.train("generator" in self.optimisers)
        for epoch in checkpointer(epochs, self):
            seeds = np.random.SeedSequence([self.seed, phase, epoch])
            seed_for(self.a.device, seeds.generate_state(1)[0])
            if self.settings.additions.anneal:
                self._anneal(epoch, epochs)
            by_step = defaultdict(list)
            for rows in self._batches():
                for name, term in step(self.x[rows], self.a[rows]).items():
                    by_step[name].append(term.detach())
            self._record(by_step, epoch)
        return dict(self.history)

    def _anneal(self, epoch: int, epochs: int) -> None:
        """Set the learning rates on a cosine that falls to zero."""
        cosine = (1 + math.cos(math.pi * epoch / epochs)) / 2
        for optimiser in self.optimisers.values():
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * cosine

    def _record(self, by_step: dict[str, list[Tensor]], epoch: int) -> None:
        """Add each term's mean to the history. Only here does the host wait for a GPU."""
        for name, values in by_step.items():
            mean = torch.stack(values).mean().item()
            self.history[name].append(mean)
            if not math.isfinite(mean):
                raise InputError(
                    f"Training diverged: the {name} term is not finite in epoch {epoch + 1}. "
                    "Lower this phase's learning_rate."
                )

    def _batches(self) -> Tensor:
        """Draw one epoch's rows, [step, slot]."""
        size = min(self.settings.batch_size, len(self.x))
        n_steps = self.settings.steps(len(self.x))
        return self._order(n_steps * size).view(n_steps, size).to(self.a.device)

    def _order(self, needed: int) -> Tensor:
        """Draw `needed` rows, cut from as many shuffled passes as that takes."""
        n_passes = math.ceil(needed / len(self.x))
        passes = [torch.randperm(len(self.x)) for _ in range(n_passes)]
        return torch.cat(passes)[:needed]

    def _parts(self) -> Parts:
        return {"networks": self.networks, **self.optimisers}

    def state(self) -> Arrays:
        """Return the networks, the optimisers and the history, as arrays to store."""
        history = {f"history/{name}": np.array(means) for name, means in self.history.items()}
        return to_arrays(self._parts()) | history

    def restore(self, state: Arrays) -> None:
        """Go on from what `state` returned."""
        load_arrays(self._parts(), state)
        for key, means in state.items():
            if key.startswith("history/"):
                self.history[key.removeprefix("history/")] = means.tolist()
