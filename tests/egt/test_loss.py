"""`EGTLoss`, by hand and on losses whose divergences are known."""

import numpy as np
import pandas as pd
import pytest
import torch

from fairteach import EGTLoss

ENTROPY = torch.tensor([0.0, 2.0])
CENTRES = torch.tensor([-1.0, 1.0])
TWO_BY_THREE = torch.tensor([[1.0, 2.0, 6.0], [1.0, 1.0, 1.0]])


@pytest.mark.parametrize(
    ("loss", "one", "both"),
    [
        (EGTLoss("minmax", divergences=True), 6, 7),
        (EGTLoss(divergences=True, weight=0.5), 3 + 0.5 * (1 + 5 + 4), 9),
        (EGTLoss(divergences=True, weight=2, penalty="squared"), 3 + 2 * (1 + 25 + 16), 88),
    ],
)
def test_egt_losses_by_hand(loss, one, both):
    assert (loss(TWO_BY_THREE[0]), loss(TWO_BY_THREE)) == (one, both)


def test_the_overall_divergence_may_be_given_and_a_wrong_mode_is_refused():
    assert EGTLoss(divergences=True)(TWO_BY_THREE, torch.tensor([0.25, 0.5])) == 10.75
    with pytest.raises(ValueError, match="mode must be"):
        EGTLoss("maxmin")


def divergences_after(loss):
    """One mean serves two groups, so the fair one is 0, with a divergence of 0.5 for each."""
    torch.manual_seed(0)
    mean = torch.tensor(0.8, requires_grad=True)
    optimiser = torch.optim.SGD([mean], 0.02)
    for _ in range(600):
        optimiser.zero_grad()
        loss((mean - CENTRES).square() / 2 + ENTROPY + 0.1 * torch.randn(2)).backward()
        optimiser.step()
    return (mean.detach() - CENTRES).square() / 2


@pytest.mark.parametrize("mode", ["minmax", "regularised"])
def test_raw_losses_serve_the_harder_group_and_calibrated_ones_serve_both(mode):
    assert divergences_after(EGTLoss(mode, divergences=True)).max() > 1.5
    assert divergences_after(EGTLoss(mode, reference=ENTROPY)).max() < 0.6


@pytest.mark.parametrize("mode", ["minmax", "regularised"])
def test_an_absent_group_keeps_its_average_and_spoils_no_gradient(mode):
    loss = EGTLoss(mode, reference=[0.0, 0.0, 0.0])
    loss(torch.tensor([1.0, 2.0, 3.0]), groups=torch.arange(3))
    each = torch.tensor([1.0, 1.0, 2.0], requires_grad=True)
    loss(each, groups=torch.tensor([0, 0, 1])).backward()
    assert loss.excess.tolist() == [1, 2, 3]
    assert each.grad.isfinite().all()
    assert each.grad.any()


def test_the_weights_do_not_depend_on_the_losses_scale():
    small = EGTLoss("minmax", reference=[0.0, 0.0])
    large = EGTLoss("minmax", reference=[0.0, 0.0])
    for losses in torch.rand(20, 2, generator=torch.Generator().manual_seed(0)):
        small(losses)
        large(1000 * losses)
    torch.testing.assert_close(small.weights, large.weights)
    assert small.weights.max() > 0.55


def test_a_checkpoint_goes_on_as_the_original_does():
    batches = torch.rand(10, 2, generator=torch.Generator().manual_seed(0))
    first = EGTLoss("minmax", reference=[0.1, 0.2])
    second = EGTLoss("minmax", reference=[0.1, 0.2])
    for losses in batches[:-1]:
        first(losses)
    second.load_state_dict(first.state_dict())
    assert first(batches[-1]) == second(batches[-1])
    assert first.weights.equal(second.weights)


@pytest.mark.parametrize("mode", ["minmax", "regularised"])
def test_nothing_trains_on_raw_losses_unless_they_are_declared_divergences(mode):
    with pytest.raises(ValueError, match="divergences=True"):
        EGTLoss(mode)(torch.ones(2, requires_grad=True))


@pytest.mark.parametrize("penalty", ["absolute", "squared"])
@pytest.mark.parametrize("mode", ["minmax", "regularised"])
def test_with_a_reference_no_loss_is_ever_pushed_up(mode, penalty):
    torch.manual_seed(0)
    loss = EGTLoss(mode, reference=torch.rand(4), weight=10, penalty=penalty)
    for _ in range(30):
        each = (5 * torch.rand(6)).requires_grad_()
        loss(each, groups=torch.randint(4, (6,))).backward()
        assert (each.grad > 0).all()


def share_of_the_rare_group(mode, batch_size):
    """The rare group is the worse one. Each step's 32 samples come in batches of this size."""
    torch.manual_seed(0)
    loss = EGTLoss(mode, reference=[0.0, 0.0], weight=0.25)
    total = torch.zeros(2)
    for step in range(24):
        losses = torch.tensor([1.0, 2.0], requires_grad=True)
        for groups in (torch.rand(32) < 0.1).long().split(batch_size):
            (loss(losses[groups], groups=groups) * batch_size / 32).backward()
        total += losses.grad * (step >= 12)
    return total[1] / total.sum()


@pytest.mark.parametrize(("mode", "share"), [("minmax", 50 / 51), ("regularised", 0.75 / 1.25)])
@pytest.mark.parametrize("batch_size", [1, 32])
def test_accumulated_gradients_weigh_the_groups_as_whole_batches_do(mode, share, batch_size):
    assert share_of_the_rare_group(mode, batch_size) == pytest.approx(share, abs=0.06)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_cast_of_the_model_leaves_the_state_in_float32(dtype):
    cast = EGTLoss("minmax", reference=[0.01, 0.01])
    plain = EGTLoss("minmax", reference=[0.01, 0.01])
    torch.nn.ModuleList([cast]).to(dtype)
    losses = torch.tensor([0.0102, 0.0104], dtype=dtype)
    for _ in range(5):
        assert cast(losses) == plain(losses.float())
    assert cast.weights.equal(plain.weights)


@pytest.mark.parametrize("spike", [10.0, 1e8, torch.inf, torch.nan])
def test_the_weights_turn_after_an_early_spike(spike):
    loss = EGTLoss("minmax", reference=[0.0, 0.0])
    for step in range(620):
        loss.update([spike, 5.0] if step < 20 else [0.05, 0.06])
    assert loss.weights[1] > 0.9


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series, np.uint8, np.bool_])
def test_groups_may_be_any_sequence(kind):
    loss = EGTLoss("minmax", reference=[0.0, 0.0])
    assert loss(torch.tensor([1.0, 2.0, 4.0]), groups=kind([0, 1, 1])) == 3


def test_a_checkpoint_that_has_the_sums_of_leads_keeps_its_weights():
    stored = {
        "reference": [0.4, 0.5],
        "excess": [0.1, 1.0],
        "seen": [1.0, 1.0],
        "lead": [-0.45, 0.45],
        "squares": [0.45**2],
    }
    loss = EGTLoss("minmax", reference=[0.0, 0.0])
    loss.load_state_dict({name: torch.tensor(values) for name, values in stored.items()})
    torch.testing.assert_close(loss.weights, torch.tensor([-0.5, 0.5]).softmax(0))


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="not both"):
        EGTLoss(reference=[0.0, 0.0], divergences=True)
    with pytest.raises(ValueError, match="numbered from 0"):
        EGTLoss(reference=[0.0, 0.0])(torch.ones(2), groups=["a", "b"])
    with pytest.raises(ValueError, match="finite"):
        EGTLoss(reference=[0.0, float("nan")])
    with pytest.raises(ValueError, match="needs a `reference`"):
        EGTLoss()(torch.ones(2), groups=torch.arange(2))
    with pytest.raises(ValueError, match="from 0 to 1"):
        EGTLoss(reference=[0.0, 0.0])(torch.ones(2), groups=torch.tensor([0, 2]))
