"""The four networks of Figure 1 and the likelihood, for tables."""

import torch
from torch import Tensor, nn

from fairteach.counterfactual.losses import group_mmd
from fairteach.counterfactual.networks import Code, Networks, Weighted
from fairteach.counterfactual.settings import GeneratorSettings

TEMPERATURE = 0.5  # of the softmax that carries gradients through a sampled category


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, hidden),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Linear(hidden, hidden),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Linear(hidden, outputs),
    )


class Blocks(nn.Module):
    """Sums and maxima within each categorical column's one-hot block, for all columns at once."""

    block: Tensor
    member: Tensor

    def __init__(self, sizes: list[int]) -> None:
        super().__init__()
        block = torch.tensor([n for n, size in enumerate(sizes) for _ in range(size)]).long()
        self.register_buffer("block", block, persistent=False)
        self.register_buffer("member", torch.eye(len(sizes))[block], persistent=False)

    def sum(self, values: Tensor) -> Tensor:
        return values @ self.member @ self.member.T

    def is_largest(self, shares: Tensor) -> Tensor:
        index = self.block.expand_as(shares)
        largest = torch.zeros_like(shares).scatter_reduce(1, index, shares, "amax")
        return shares == largest.gather(1, index)


class TabularNetworks(Networks):
    """`x` are encoded rows: see `RowTransform`."""

    settings: GeneratorSettings

    def __init__(
        self, n_numeric: int, block_sizes: list[int], n_groups: int, settings: GeneratorSettings
    ) -> None:
        super().__init__()
        self.settings, self.additions = settings, settings.additions
        self.sizes, self.blocks = [n_numeric, sum(block_sizes)], Blocks(block_sizes)
        width, hidden = sum(self.sizes), settings.hidden
        # A dimension of U that the decoder does not need is where the group leaks through.
        latent = max(n_numeric, 1) if settings.latent == "auto" else settings.latent
        self.encoder = mlp(width + n_groups, hidden, 2 * latent)
        self.decoder = mlp(latent + n_groups, hidden, width)
        self.critic = mlp(width, hidden, 2 * n_groups)
        self.adversary = mlp(latent, hidden, n_groups)

    def encode(self, x: Tensor, a: Tensor) -> Code:
        seen = a if self.additions.encoder_sees_group else torch.zeros_like(a)
        return Code(*self.encoder(torch.cat([x, seen], 1)).chunk(2, 1))

    def reconstruct_and_move(
        self, x: Tensor, a: Tensor, target: Tensor, code: Code, u: Tensor
    ) -> tuple[Tensor, Tensor]:
        decoded = self.decode(torch.cat([u, code.mean, code.mean]), torch.cat([a, a, target]))
        reconstructed, own, new = decoded.chunk(3)
        return self.reconstruction_loss(reconstructed, x).mean(), self.counterfactual(x, own, new)

    def added_terms(
        self, x: Tensor, a: Tensor, target: Tensor, code: Code, fake: Tensor
    ) -> Weighted:
        return {
            "mmd": (self.settings.weights.mmd, group_mmd(code.mean, a)),
            "proximity": (self.settings.weights.proximity, (fake - x).abs().sum(1).mean()),
        }

    def decode(self, u: Tensor, a: Tensor) -> Tensor:
        """p(X | U, A): the numbers' means, then the categories' log-probabilities."""
        means, logits = self.decoder(torch.cat([u, a], 1)).split(self.sizes, 1)
        logits = logits.clamp(-30, 30)
        return torch.cat([means, logits - self.blocks.sum(logits.exp()).log()], 1)

    def reconstruction_loss(self, decoded: Tensor, x: Tensor) -> Tensor:
        """-log p(x | u, a) of each row, up to a constant."""
        n = self.sizes[0]
        numbers = (decoded[:, :n] - x[:, :n]).square().sum(1) / (2 * self.settings.noise**2)
        return numbers - self.settings.weights.categorical * (decoded[:, n:] * x[:, n:]).sum(1)

    def counterfactual(
        self, x: Tensor, own: Tensor, new: Tensor, uniforms: Tensor | None = None
    ) -> Tensor:
        """Eq. 3: `x` in a new group, given its code as decoded in its `own` and the `new` one.

        `uniforms` are the categories' noise. In training it is drawn afresh.
        """
        rows, before, after = (t.split(self.sizes, 1) for t in (x, own, new))
        numbers = rows[0] + after[0] - before[0] if self.additions.add_difference else after[0]
        uniforms = torch.rand_like(after[1]) if uniforms is None else uniforms
        return torch.cat(
            [numbers, self._move_categories(rows[1], before[1], after[1], uniforms)], 1
        )

    def _move_categories(
        self, observed: Tensor, before: Tensor, after: Tensor, uniforms: Tensor
    ) -> Tensor:
        """Gumbel-max sampling, with a straight-through gradient."""
        waits = -uniforms.clamp_min(1e-12).log()
        if self.additions.keep_category_noise:
            # Picture a race of exponential clocks with rates p. The observed category rang first,
            # and the others some time later. Keeping that luck, rerun the race at the new rates.
            first = self.blocks.sum(waits * observed)
            waits = first * before.exp() + waits * (1 - observed)
        odds = ((after - waits.clamp_min(1e-12).log()) / TEMPERATURE).clamp_min(-20).exp()
        soft = odds / self.blocks.sum(odds)
        return self.blocks.is_largest(soft.detach()) + (soft - soft.detach())
