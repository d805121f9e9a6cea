"""The lecture's losses for equalized generative treatment: the same divergence for each group."""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

SMOOTHING = 0.1  # the newest loss's part in a group's moving average
STEP_SIZE = 0.5  # the step of the exponentiated gradient, once the losses' scale is taken out
MAX_RATIO = 50  # of two groups' weights, so that no group is ever dropped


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
    reference : sequence or tensor of shape (n_groups,), optional
        Each group's attainable loss, such as that of a copy of the model fine-tuned on it alone.
        Give it whenever the losses are not divergences themselves.

    Notes
    -----
    With D the overall divergence, and each pair of groups taken once::

        regularised, absolute:  D + λ Σ_{a<b} |D_a - D_b|
        regularised, squared:   D + λ Σ_{a<b} (D_a - D_b)²
        minmax:                 max_a D_a

    Given several divergences, it adds their losses. A strong penalty can be met by spoiling the
    better group, so watch the worst group too.

    A likelihood or a denoising loss is a divergence plus the group's own entropy, so the largest
    belongs to the hardest group, and not to the worst served. With a `reference`, D_a is the loss
    less the reference, and the module has a state, which `state_dict` saves. Each call in training
    mode updates it, and a group whose loss is NaN counts as absent from the batch. The penalty is
    taken at the moving averages of D_a. `minmax` gives the largest of them, with the gradient of
    Σ w_a D_a, where the `weights` w follow the exponentiated gradient, whatever the losses' scale.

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
    >>> calibrated = EGTLoss("minmax", reference=[0.0, 0.7])  # the second group is just harder
    >>> calibrated(divergences).item(), calibrated.weights.argmax().item()
    (0.25, 0)
    """

    reference: Tensor | None
    excess: Tensor
    """Each group's moving average of its loss above the reference."""
    seen: Tensor
    """How many updates each group was present in."""
    lead: Tensor
    """The sum over all updates of each group's excess above the groups' mean."""
    squares: Tensor
    """The sum over all updates of the largest squared lead, which measures the losses' scale."""

    def __init__(
        self,
        mode: Literal["regularised", "minmax"] = "regularised",
        *,
        weight: float = 1.0,
        penalty: Literal["absolute", "squared"] = "absolute",
        reference: Sequence[float] | Tensor | None = None,
    ) -> None:
        super().__init__()
        if mode not in ("regularised", "minmax"):
            raise ValueError(f"mode must be 'regularised' or 'minmax', not {mode!r}.")
        if penalty not in ("absolute", "squared"):
            raise ValueError(f"penalty must be 'absolute' or 'squared', not {penalty!r}.")
        if not weight >= 0:
            raise ValueError(f"weight must be at least 0, not {weight!r}.")
        self.mode = mode
        self.weight = weight
        self.penalty = penalty
        if reference is not None:
            reference = torch.as_tensor(reference).detach().float().clone()
            if reference.ndim not in (1, 2) or not reference.isfinite().all():
                raise ValueError("reference must have one finite loss for each group.")
            for name in ("excess", "seen", "lead"):
                self.register_buffer(name, torch.zeros_like(reference))
            self.register_buffer("squares", torch.zeros_like(reference[..., :1]))
        self.register_buffer("reference", reference)

    def forward(
        self, divergences: Tensor, overall: Tensor | None = None, *, groups: Tensor | None = None
    ) -> Tensor:
        """Compute the loss.

        Parameters
        ----------
        divergences : tensor of shape (n_groups,) or (n_divergences, n_groups)
            Each group's divergence, or its loss if there is a `reference`. With `groups`, the last
            axis has each sample's loss instead.
        overall : tensor, optional
            D(P ‖ Q), or several to add up. It defaults to the mean over the groups, which is right
            for equal shares. `minmax` does not use it.
        groups : tensor of shape (n_samples,), optional
            Each sample's group, numbered from 0. It needs a `reference`.

        Returns
        -------
        tensor
            The loss, a scalar.
        """
        if divergences.ndim not in (1, 2):
            raise ValueError(
                f"Divergences are [group] or [divergence, group], not {list(divergences.shape)}."
            )
        if self.reference is not None or groups is not None:
            return self._calibrated(divergences, overall, groups)
        if self.mode == "minmax":
            return divergences.amax(-1).sum()
        fit = divergences.mean(-1) if overall is None else overall
        return fit.sum() + self._penalty(_differences(divergences))

    @property
    def weights(self) -> Tensor:
        """Each group's part in the gradient of `minmax` with a `reference`. They add up to 1."""
        scale = self.squares.sqrt().clamp(min=1e-30)
        return (STEP_SIZE * self.lead / scale).softmax(-1)

    @torch.no_grad()
    def update(self, losses: Tensor) -> None:
        """Take in each group's loss. Call it after `eval()` to steer by held-out data.

        Parameters
        ----------
        losses : tensor of the shape of `reference`
            Each group's mean loss, or NaN for a group that is absent.
        """
        excess = self._above_reference(losses)
        present = excess.isfinite()
        self.seen += present
        excess = excess.where(present, self.excess)
        rate = (1 / self.seen.clamp(min=1)).clamp(min=SMOOTHING)  # a plain mean, at first
        self.excess += (excess - self.excess) * rate

        # The exponentiated gradient: a group gains weight while its excess is above the mean.
        known = self.seen > 0
        mean = excess.sum(-1, keepdim=True) / known.sum(-1, keepdim=True).clamp(min=1)
        ahead = (excess - mean).where(known, 0)
        self.squares += ahead.square().amax(-1, keepdim=True)
        self.lead += ahead
        widest_lead = math.log(MAX_RATIO) / STEP_SIZE * self.squares.sqrt()
        self.lead.clamp_(min=self.lead.amax(-1, keepdim=True) - widest_lead)

    def _calibrated(self, losses: Tensor, overall: Tensor | None, groups: Tensor | None) -> Tensor:
        if self.reference is None:
            raise ValueError("`groups` needs a `reference`. Zeros leave the losses as they are.")
        if groups is not None:
            losses = group_means(losses, groups, self.reference.shape[-1])
        excess = self._above_reference(losses)
        if self.training:
            self.update(losses)
        present = ~excess.isnan()
        excess = excess.where(present, 0)
        known = present | (self.seen > 0)

        # The value is the moving average's, and the gradient is this batch's.
        gradient = excess - excess.detach()  # zeros, with the gradient of `excess`
        average = self.excess.where(self.seen > 0, excess.detach())
        if self.mode == "minmax":
            weights = self.weights.where(present, 0)
            worst = average.masked_fill(~known, -torch.inf).amax(-1)
            return worst.sum() + (gradient * weights / weights.sum(-1, keepdim=True)).sum()
        fit = losses.nanmean(-1) if overall is None else overall
        both_known = known[..., :, None] & known[..., None, :]
        differences = _differences(average + gradient).where(both_known, 0)
        return fit.sum() + self._penalty(differences)

    def _above_reference(self, losses: Tensor) -> Tensor:
        if self.reference is None or losses.shape != self.reference.shape:
            raise ValueError(f"The losses need a reference of their shape, {list(losses.shape)}.")
        self.to(losses.device)  # the state follows the losses, so a user need not move it
        return losses - self.reference

    def _penalty(self, differences: Tensor) -> Tensor:
        differences = torch.triu(differences)  # each pair once
        spread = differences.abs() if self.penalty == "absolute" else differences.square()
        return self.weight * spread.sum()


def _differences(by_group: Tensor) -> Tensor:
    """Return D_a - D_b by [..., a, b]."""
    return by_group[..., :, None] - by_group[..., None, :]


def group_means(losses: Tensor, groups: Tensor, n_groups: int) -> Tensor:
    """Return the mean of each group's losses, or NaN for a group that has none."""
    if groups.shape != losses.shape[-1:]:
        raise ValueError(
            f"There are {losses.shape[-1]} losses, and groups of {list(groups.shape)}."
        )
    member = groups.to(losses.device)[:, None] == torch.arange(n_groups, device=losses.device)
    if not member.any(1).all():
        raise ValueError(f"Groups are whole numbers from 0 to {n_groups - 1}.")
    counts = member.sum(0)
    sums = losses.float()[..., None].where(member, 0).sum(-2)
    return (sums / counts.clamp(min=1)).masked_fill(counts == 0, torch.nan)
