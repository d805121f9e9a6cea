"""The lecture's losses for equalized generative treatment: the same divergence for each group."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from fairteach.errors import InputError

SMOOTHING = 0.1  # the newest value's part in a moving average
STEP_SIZE = 0.25  # the first step of the exponentiated gradient, with the losses' scale taken out
SETTLING = 400  # updates, after which the step shrinks no further, so the weights can always turn
MAX_RATIO = 50  # of two groups' weights, so that no group is ever dropped
SHARE_MEMORY = 10_000  # about how many of the latest samples tell how common each group is
NO_REFERENCE = (
    "EGTLoss needs a `reference`: the loss that each group can attain, such as the validation loss "
    "of a copy of the model fine-tuned on that group. A likelihood or a denoising loss is higher "
    "for a more varied group, so making such losses equal spoils the other groups. If your values "
    "are divergences, which are 0 for a perfect model, say so with `divergences=True`."
)


class EGTLoss(nn.Module):
    """Turns each group's loss into one loss that treats the groups alike.

    It is the training loss of equalized generative treatment (EGT). To train with it, give either
    a `reference` or `divergences=True`.

    Parameters
    ----------
    mode : {"regularised", "minmax"}, default "regularised"
        Whether to penalise the differences between groups, or to minimise the worst group's.
    reference : sequence or tensor of shape (n_groups,), optional
        Each group's attainable loss, such as that of a copy of the model fine-tuned on it alone.
    divergences : bool, default False
        Declares that the values are divergences, which are 0 for a perfect model of any group. A
        likelihood or a denoising loss is none: it includes the group's own entropy.
    weight : float, default 1.0
        The penalty's weight λ, at least 0. `minmax` does not use it.
    penalty : {"absolute", "squared"}, default "absolute"
        How the difference of two groups is penalised.

    Notes
    -----
    With D_a a group's divergence, D the overall one, and each pair of groups taken once::

        regularised, absolute:  D + λ Σ_{a<b} |D_a - D_b|
        regularised, squared:   D + λ Σ_{a<b} (D_a - D_b)²
        minmax:                 max_a D_a

    Given several divergences, it adds their losses. With `divergences=True` these formulas hold as
    they stand, so a strong penalty can be met by spoiling the better group.

    With a `reference`, D_a is the moving average of the loss less the reference, and no group's
    loss is ever pushed up. The penalty pulls down the worse group of each pair. `minmax` has the
    gradient of Σ w_a D_a, where the `weights` w follow the exponentiated gradient, whatever the
    losses' scale. A sample counts by its group's share of recent batches, and not of its own, so
    the gradients of small batches add up to that of a large one.

    The module then has a state, which `state_dict` saves and which stays in float32 when the model
    is cast. Each call in training mode updates it. A loss that is not finite leaves it alone.

    Examples
    --------
    >>> import torch
    >>> from fairteach import EGTLoss
    >>> losses = torch.tensor([0.25, 0.75], requires_grad=True)  # one for each group
    >>> equal = EGTLoss("minmax", reference=[0.0, 0.7])  # the second group is just harder
    >>> equal(losses).item(), equal.weights.argmax().item()
    (0.25, 0)
    >>> EGTLoss("regularised", divergences=True, weight=2)(losses).item()
    1.5
    >>> EGTLoss("minmax", divergences=True)(losses).backward()
    >>> losses.grad.tolist()
    [0.0, 1.0]
    """

    reference: Tensor | None
    excess: Tensor
    """Each group's moving average of its loss above the reference."""
    seen: Tensor
    """How many updates each group was present in."""
    log_weights: Tensor
    scale: Tensor
    """The moving average of the largest distance of a group's excess from the groups' mean."""
    counts: Tensor
    """How many recent samples were in each group."""
    total: Tensor
    """How many recent samples there were."""

    def __init__(
        self,
        mode: Literal["regularised", "minmax"] = "regularised",
        *,
        reference: Sequence[float] | Tensor | None = None,
        divergences: bool = False,
        weight: float = 1.0,
        penalty: Literal["absolute", "squared"] = "absolute",
    ) -> None:
        super().__init__()
        if mode not in ("regularised", "minmax"):
            raise InputError(f"mode must be 'regularised' or 'minmax', not {mode!r}.")
        if penalty not in ("absolute", "squared"):
            raise InputError(f"penalty must be 'absolute' or 'squared', not {penalty!r}.")
        if not weight >= 0:
            raise InputError(f"weight must be at least 0, not {weight!r}.")
        if divergences and reference is not None:
            raise InputError("Give a `reference` or `divergences=True`, and not both.")
        self.mode = mode
        self.divergences = divergences
        self.weight = weight
        self.penalty = penalty
        if reference is not None:
            reference = _as_tensor(reference, "reference").detach().float().clone()
            if reference.ndim not in (1, 2) or not reference.isfinite().all():
                raise InputError("reference must have one finite loss for each group.")
            for name in ("excess", "seen", "log_weights", "counts"):
                self.register_buffer(name, torch.zeros_like(reference))
            self.register_buffer("scale", torch.zeros_like(reference[..., :1]))
            self.register_buffer("total", reference.new_zeros(()))
            self.register_load_state_dict_pre_hook(_migrate_state)
        self.register_buffer("reference", reference)

    def forward(
        self,
        divergences: Tensor,
        overall: Tensor | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> Tensor:
        """Compute the loss.

        Parameters
        ----------
        divergences : tensor of shape (n_groups,) or (n_divergences, n_groups)
            Each group's divergence. With a `reference` it is each group's loss, or NaN for a group
            that is absent. With `groups`, the last axis has each sample's loss instead.
        overall : tensor, optional
            D(P ‖ Q), or several to add up. It defaults to the mean over the groups, which is right
            for equal shares. `minmax` does not use it.
        groups : list, array or tensor of shape (n_samples,), optional
            Each sample's group, numbered from 0. It needs a `reference`.

        Returns
        -------
        tensor
            The loss, a scalar.

        Raises
        ------
        ValueError
            If it would give a gradient with neither a `reference` nor `divergences=True`.
        """
        if divergences.ndim not in (1, 2):
            shape = list(divergences.shape)
            raise InputError(f"Give a loss for each group or sample, and not the shape {shape}.")
        if self.reference is not None:
            return self._calibrated(divergences.float(), self.reference, overall, groups)
        if groups is not None:
            raise InputError("`groups` needs a `reference`: the loss that each group can attain.")
        if divergences.requires_grad and not self.divergences:
            raise InputError(NO_REFERENCE)
        if self.mode == "minmax":
            return divergences.amax(-1).sum()
        fit = divergences.mean(-1) if overall is None else overall
        return fit.sum() + self._penalty(torch.triu(_differences(divergences)))

    @property
    def weights(self) -> Tensor:
        """Each group's part in the gradient of `minmax` with a `reference`. They add up to 1."""
        return self.log_weights.softmax(-1)

    @torch.no_grad()
    def update(self, losses: ArrayLike) -> None:
        """Take in each group's loss. Call it after `eval()` to steer by held-out data.

        Parameters
        ----------
        losses : list, array or tensor of the shape of `reference`
            Each group's mean loss, or NaN for a group that is absent.
        """
        if self.reference is None:
            raise InputError("`update` needs a `reference`.")
        excess = self._above_reference(_as_tensor(losses, "losses").to(self.reference))
        present = excess.isfinite()
        self.seen += present
        excess = excess.where(present, self.excess)
        rate = (1 / self.seen.clamp(min=1)).clamp(min=SMOOTHING)  # a plain mean, at first
        self.excess += (excess - self.excess) * rate

        known = self.seen > 0
        mean = excess.sum(-1, keepdim=True) / known.sum(-1, keepdim=True).clamp(min=1)
        ahead = (excess - mean).where(known & present.any(-1, keepdim=True), 0)
        updates = self.seen.amax(-1, keepdim=True).clamp(min=1, max=SETTLING)
        distance = ahead.abs().amax(-1, keepdim=True)
        self.scale += (distance - self.scale) * (1 / updates).clamp(min=SMOOTHING)

        # The exponentiated gradient: a group gains weight while its excess is above the mean. The
        # scale includes this update, so even a spike moves the weights only by a few steps.
        self.log_weights += STEP_SIZE / updates.sqrt() * ahead / self.scale.clamp(min=1e-30)
        self.log_weights -= self.log_weights.amax(-1, keepdim=True)
        self.log_weights.clamp_(min=-math.log(MAX_RATIO))

    def _calibrated(
        self, values: Tensor, reference: Tensor, overall: Tensor | None, groups: ArrayLike | None
    ) -> Tensor:
        self.to(values.device)  # the state follows the losses, so a user need not move it
        if groups is None:
            n_samples = 1
            counts = (~values.isnan()).float()
            sums = values.where(counts > 0, 0)
        else:
            n_samples = values.shape[-1]
            sums, counts = _group_sums(values, groups, reference.shape[-1])
        means = sums.detach() / counts
        excess = self._above_reference(means)
        if self.training:
            self.update(means)
        expected_counts = n_samples * self._shares(counts, n_samples, trains=values.requires_grad)

        # The value is the moving average's, and the gradient is this batch's.
        gradient = (sums - sums.detach()) / expected_counts.clamp(min=1e-30)  # zeros
        known = (counts > 0) | (self.seen > 0)
        average = self.excess.where(self.seen > 0, excess).where(known, 0)
        if self.mode == "minmax":
            worst = average.masked_fill(~known, -torch.inf).amax(-1)
            return worst.where(known.any(-1), 0).sum() + (self.weights * gradient).sum()

        if overall is None:
            overall = means.nanmean(-1) + gradient.mean(-1)
        leads = (average + gradient)[..., :, None] - average[..., None, :]
        both_known = known[..., :, None] & known[..., None, :]
        return overall.sum() + self._penalty(leads.where(both_known & (leads > 0), 0))

    def _shares(self, counts: Tensor, n_samples: int, *, trains: bool) -> Tensor:
        """Return each group's share of the recent samples, this batch's among them."""
        kept = math.exp(-n_samples / SHARE_MEMORY)
        recent_counts = kept * self.counts + counts
        recent_total = kept * self.total + n_samples
        if trains:
            self.counts.copy_(recent_counts)
            self.total.copy_(recent_total)
        return recent_counts / recent_total

    def _above_reference(self, losses: Tensor) -> Tensor:
        if self.reference is None or losses.shape != self.reference.shape:
            raise InputError(
                f"The losses need a reference of their shape, {list(losses.shape)}. If there is "
                "one loss for each sample, give `groups`."
            )
        return losses - self.reference

    def _penalty(self, differences: Tensor) -> Tensor:
        spread = differences.abs() if self.penalty == "absolute" else differences.square()
        return self.weight * spread.sum()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Follow a model to its device, but not to its dtype: half precision loses the state."""

        def keeping_dtype(buffer: Tensor) -> Tensor:
            changed = fn(buffer)
            return changed if changed.dtype == buffer.dtype else buffer.to(changed.device)

        return super()._apply(keeping_dtype, recurse)


def _migrate_state(loss: EGTLoss, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Read a checkpoint that has the weights as a sum of leads and a sum of their squares."""
    if f"{prefix}lead" not in state:
        return
    lead = state.pop(f"{prefix}lead")
    squares = state.pop(f"{prefix}squares")
    updates = state[f"{prefix}seen"].amax(-1, keepdim=True).clamp(min=1)
    state[f"{prefix}log_weights"] = 0.5 * lead / squares.sqrt().clamp(min=1e-30)
    state[f"{prefix}scale"] = (squares / updates).sqrt()
    state[f"{prefix}counts"] = torch.zeros_like(loss.counts)
    state[f"{prefix}total"] = torch.zeros_like(loss.total)


def _as_tensor(values: Any, name: str) -> Tensor:
    if isinstance(values, Tensor):
        return values
    try:
        is_list = isinstance(values, list | tuple)  # which may hold tensors
        return torch.tensor(values if is_list else np.array(values))
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be numbers. Groups are numbered from 0.") from error


def _differences(by_group: Tensor) -> Tensor:
    """Return D_a - D_b by [..., a, b]."""
    return by_group[..., :, None] - by_group[..., None, :]


def _group_sums(losses: Tensor, groups: ArrayLike, n_groups: int) -> tuple[Tensor, Tensor]:
    """Return the sum of each group's losses, and their number."""
    numbers = _as_tensor(groups, "groups").to(losses.device)
    if numbers.shape != losses.shape[-1:]:
        raise InputError(
            f"There are {losses.shape[-1]} losses, and groups of {list(numbers.shape)}."
        )
    member = numbers[:, None] == torch.arange(n_groups, device=losses.device)
    if not member.any(1).all():
        raise InputError(f"Groups are whole numbers from 0 to {n_groups - 1}.")
    sums = losses.float()[..., None].where(member, 0).sum(-2)
    return sums, member.sum(0).float().expand_as(sums)


def group_means(losses: Tensor, groups: Tensor, n_groups: int) -> Tensor:
    """Return the mean of each group's losses, or NaN for a group that has none."""
    sums, counts = _group_sums(losses, groups, n_groups)
    return (sums / counts.clamp(min=1)).masked_fill(counts == 0, torch.nan)
