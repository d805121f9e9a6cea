"""The three phases of §4.3, which train a generator for tables or for images."""

import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import SGD, Adam, Optimizer

from fairteach.data.storage import Arrays
from fairteach.egt.loss import EGTLoss
from fairteach.errors import InputError
from fairteach.gft.generator.networks import (
    Code,
    Networks,
    Weighted,
    gradient_penalty,
    kl_to_prior,
    mutual_information,
)
from fairteach.gft.settings import AdversarySettings, FinetuneSettings
from fairteach.training.checkpoints import Checkpointer, no_checkpoints
from fairteach.training.pixels import Pixels
from fairteach.training.state import Parts, load_arrays, to_arrays

Terms = dict[str, Tensor]
History = dict[str, list[float]]
"""Each term's mean in each epoch."""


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
                egt = EGTLoss(finetune.egt, weight=finetune.egt_weight)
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
            torch.manual_seed(seeds.generate_state(1)[0])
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
