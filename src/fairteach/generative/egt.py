"""Training for equalized generative treatment."""

from typing import Literal

import torch
from torch import Tensor, nn


class EGTLoss(nn.Module):
    """Turns each group's divergence D_a into one loss that treats the groups alike.

    `regularised`: D + weight · Σ |D_a - D_b| over the pairs of groups, each pair once. With
    `penalty="squared"` the differences are squared.
    `minmax`: max_a D_a.

    Given several divergences, it adds their losses.
    """

    def __init__(
        self,
        mode: Literal["regularised", "minmax"] = "regularised",
        *,
        weight: float = 1.0,
        penalty: Literal["absolute", "squared"] = "absolute",
    ) -> None:
        super().__init__()
        if mode not in ("regularised", "minmax"):
            raise ValueError(f"mode must be 'regularised' or 'minmax', not {mode!r}.")
        if penalty not in ("absolute", "squared"):
            raise ValueError(f"penalty must be 'absolute' or 'squared', not {penalty!r}.")
        if not weight >= 0:
            raise ValueError(f"weight must be at least 0, not {weight!r}.")
        self.mode, self.weight, self.penalty = mode, weight, penalty

    def forward(self, divergences: Tensor, overall: Tensor | None = None) -> Tensor:
        """`divergences` is [group], or [divergence, group].

        `overall` is D(P ‖ Q), or several to add up. It defaults to the mean over the groups, which
        is right for equal shares. `minmax` does not use it.
        """
        if divergences.ndim not in (1, 2):
            raise ValueError(
                f"Divergences are [group] or [divergence, group], not {list(divergences.shape)}."
            )
        if self.mode == "minmax":
            return divergences.amax(-1).sum()
        fit = divergences.mean(-1) if overall is None else overall
        differences = torch.triu(divergences[..., :, None] - divergences[..., None, :])
        spread = differences.abs() if self.penalty == "absolute" else differences.square()
        return fit.sum() + self.weight * spread.sum()
