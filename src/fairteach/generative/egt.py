"""Training for equalized generative treatment."""

from typing import Literal

import torch
from torch import Tensor, nn


class EGTLoss(nn.Module):
    """Turns each group's divergence D_a into one loss that treats the groups alike.

    It is the training loss of equalized generative treatment (EGT).

    Parameters
    ----------
    mode : {"regularised", "minmax"}, default "regularised"
        Whether to penalise the differences between groups, or to minimise the worst group's.
    weight : float, default 1.0
        The penalty's weight λ, at least 0. `minmax` does not use it.
    penalty : {"absolute", "squared"}, default "absolute"
        How the difference of two groups is penalised.

    Notes
    -----
    With D the overall divergence, and each pair of groups taken once::

        regularised, absolute:  D + λ Σ_{a<b} |D_a - D_b|
        regularised, squared:   D + λ Σ_{a<b} (D_a - D_b)²
        minmax:                 max_a D_a

    Given several divergences, it adds their losses. A strong penalty can be met by spoiling the
    better group, so watch the worst group too.

    Examples
    --------
    >>> import torch
    >>> from fairteach import EGTLoss
    >>> divergences = torch.tensor([0.25, 0.75], requires_grad=True)  # one for each group
    >>> EGTLoss("regularised", weight=2)(divergences).item()
    1.5
    >>> EGTLoss("minmax")(divergences).backward()
    >>> divergences.grad.tolist()
    [0.0, 1.0]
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
