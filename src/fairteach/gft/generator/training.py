"""The three phases of §4.3."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import SGD, Adam, Optimizer

from fairteach.data.storage import Arrays
from fairteach.egt.loss import EGTLoss
from fairteach.errors import InputError
from fairteach.gft.generator import networks as losses
from fairteach.gft.generator.networks import Code, Networks, Weighted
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
        self.networks, self.x, self.a, self.seed = networks, x, a, seed
        self.settings, self.weights = networks.settings, networks.settings.weights
        self.prior = a.mean(0)
        self.optimisers: dict[str, Optimizer] = {}
        self.history: History = {}

    def pretrain(self, checkpointer: Checkpointer = no_checkpoints) -> History:
        """Phase a: L_a = L_lb + L_wgan + L_cls + L_gp + L_L2."""
        self.optimisers = self._adam(self.settings.learning_rate)
        return self._run(0, self.settings.epochs, self._generator_step, checkpointer)

    def fit_adversary(
        self, settings: AdversarySettings, checkpointer: Checkpointer = no_checkpoints
    ) -> History:
        """Phase b: L_att + L_L2, with the encoder fixed."""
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
        """Phase c: L_c = L_a + L_mu. The adversary keeps learning, or it would be easy to fool."""
        self.optimisers = self._adam(settings.learning_rate) | self._sgd(adversary.learning_rate)

        def step(x: Tensor, a: Tensor) -> Terms:
            return self._generator_step(x, a, settings)

        return self._run(2, settings.epochs, step, checkpointer)

    def _generator_step(
        self, x: Tensor, a: Tensor, finetune: FinetuneSettings | None = None
    ) -> Terms:
        """One update of the critic, then one of the encoder and decoder."""
        nets, weights = self.networks, self.weights
        mean, log_variance, _ = code = nets.encode(x, a)
        u = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        target = self._other_groups(a)
        reconstruction, fake = nets.reconstruct_and_move(x, a, target, code, u)

        report = self._critic_step(x, a, fake.detach(), target)
        score, attribute_logits = nets.critic_scores(fake, target)
        terms = {
            "reconstruction": (1.0, reconstruction),  # Eq. 5
            "kl": (weights.kl, losses.kl_to_prior(mean, log_variance).mean()),  # Eq. 5
            "wgan": (weights.wgan, -score.mean()),  # Eq. 8
            "attribute": (weights.attribute, F.cross_entropy(attribute_logits, target)),  # Eq. 9
            **self._added_terms(x, a, target, code, fake),
        }
        if finetune:
            report |= self._adversary_step(mean.detach(), a)
            leak = losses.mutual_information(nets.guess_group(mean), self.prior)  # Eq. 6
            terms["mutual_information"] = (finetune.mutual_information, leak)
            if finetune.egt != "none":
                egt = EGTLoss(finetune.egt, weight=finetune.egt_weight)
                terms["wgan"] = (weights.wgan, egt(self._distances(score, target), -score.mean()))
        self._descend("generator", torch.stack([w * term for w, term in terms.values()]).sum())
        return report | {name: term for name, (_, term) in terms.items()}

    def _added_terms(
        self, x: Tensor, a: Tensor, target: Tensor, code: Code, fake: Tensor
    ) -> Weighted:
        return self.networks.added_terms(x, a, target, code, fake)

    def _critic_step(self, x: Tensor, a: Tensor, fake: Tensor, target: Tensor) -> Terms:
        # Each counterfactual is compared with a real row of the group that it was moved into.
        real = self._real_rows(target)
        scores, logits = self.networks.critic_scores(torch.cat([real, fake]), target.repeat(2, 1))
        real_score, fake_score = scores.chunk(2)
        distance = real_score.mean() - fake_score.mean()  # Eq. 8
        penalty = losses.gradient_penalty(
            lambda rows: self.networks.critic_scores(rows, target)[0], real, fake
        )
        seen = len(real) if self.settings.additions.head_sees_only_real else len(logits)
        attribute = F.cross_entropy(logits[:seen], target.repeat(2, 1)[:seen])  # Eq. 9
        self._descend("critic", -distance + self.weights.gradient_penalty * penalty + attribute)
        return {"wasserstein": distance, "gradient_penalty": penalty}

    def _distances(self, fake_score: Tensor, target: Tensor) -> Tensor:
        """Eq. 8 for each group: the critic's estimate of its Wasserstein distance."""
        with torch.no_grad():
            real_score, _ = self.networks.critic_scores(self._real_rows(target), target)
        return (real_score - fake_score) @ target / target.sum(0).clamp_min(1)

    def _adversary_step(self, u: Tensor, a: Tensor) -> Terms:
        loss = F.cross_entropy(self.networks.guess_group(u), a)  # Eq. 7
        self._descend("adversary", loss)
        return {"adversary": loss}

    def _other_groups(self, a: Tensor) -> Tensor:
        """For each row, one of the groups that it is not in, uniformly."""
        n_rows, n_groups = a.shape
        shift = torch.randint(1, n_groups, (n_rows,), device=a.device)
        return F.one_hot((a.argmax(1) + shift) % n_groups, n_groups).float()

    def _real_rows(self, a: Tensor) -> Tensor:
        group = a.argmax(1)
        offset = torch.randint(2**31, group.shape, device=a.device) % self._sizes[group]
        return self.x[self._by_group[self._starts[group] + offset]]

    def _adam(self, rate: float) -> dict[str, Optimizer]:
        options: dict[str, Any] = {
            "betas": (0.5, 0.99),
            "weight_decay": self.weights.l2,
            "fused": True,
        }
        return {
            name: Adam(nn.ModuleList(networks).parameters(), rate, **options)
            for name, networks in self.networks.players().items()
        }

    def _sgd(self, rate: float) -> dict[str, Optimizer]:
        options: dict[str, Any] = {"momentum": 0.9, "weight_decay": self.weights.l2, "fused": True}
        return {"adversary": SGD(self.networks.adversary.parameters(), rate, **options)}

    def _descend(self, name: str, loss: Tensor) -> None:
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
        self._by_group = self.a.argmax(1).argsort(stable=True)
        self._sizes = self.a.sum(0).long()
        self._starts = self._sizes.cumsum(0) - self._sizes
        self.history = defaultdict(list)
        self.networks.train("generator" in self.optimisers)
        for epoch in checkpointer(epochs, self):
            torch.manual_seed(
                np.random.SeedSequence([self.seed, phase, epoch]).generate_state(1)[0]
            )
            if self.settings.additions.anneal:
                for optimiser in self.optimisers.values():
                    cosine = (1 + math.cos(math.pi * epoch / epochs)) / 2
                    optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * cosine
            steps = [
                {name: term.detach() for name, term in step(self.x[rows], self.a[rows]).items()}
                for rows in self._batches()
            ]
            for name in steps[0]:
                self.history[name].append(torch.stack([s[name] for s in steps]).mean().item())
                if not math.isfinite(self.history[name][-1]):
                    raise InputError(
                        f"Training diverged: the {name} term is not finite in epoch {epoch + 1}. "
                        "Lower this phase's learning_rate."
                    )
        return dict(self.history)

    def _batches(self) -> Tensor:
        size = min(self.settings.batch_size, len(self.x))
        return self._order(size * self.settings.steps(len(self.x))).view(-1, size).to(self.a.device)

    def _order(self, needed: int) -> Tensor:
        """One epoch's rows, cut from as many shuffled passes as they need."""
        passes = [torch.randperm(len(self.x)) for _ in range(math.ceil(needed / len(self.x)))]
        return torch.cat(passes)[:needed]

    def _parts(self) -> Parts:
        return {"networks": self.networks, **self.optimisers}

    def state(self) -> Arrays:
        history = {f"history/{name}": np.array(means) for name, means in self.history.items()}
        return to_arrays(self._parts()) | history

    def restore(self, state: Arrays) -> None:
        load_arrays(self._parts(), state)
        for key, means in state.items():
            if key.startswith("history/"):
                self.history[key.removeprefix("history/")] = means.tolist()
