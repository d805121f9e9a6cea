"""`EGTLoss`, by hand and on losses whose divergences are known."""

import pytest
import torch

from fairteach import EGTLoss

ENTROPY = torch.tensor([0.0, 2.0])
CENTRES = torch.tensor([-1.0, 1.0])
TWO_BY_THREE = torch.tensor([[1.0, 2.0, 6.0], [1.0, 1.0, 1.0]])


@pytest.mark.parametrize(
    ("loss", "one", "both"),
    [
        (EGTLoss("minmax"), 6, 7),
        (EGTLoss(weight=0.5), 3 + 0.5 * (1 + 5 + 4), 9),
        (EGTLoss(weight=2, penalty="squared"), 3 + 2 * (1 + 25 + 16), 88),
    ],
)
def test_egt_losses_by_hand(loss, one, both):
    assert (loss(TWO_BY_THREE[0]), loss(TWO_BY_THREE)) == (one, both)


def test_the_overall_divergence_may_be_given_and_a_wrong_mode_is_refused():
    assert EGTLoss()(TWO_BY_THREE, torch.tensor([0.25, 0.5])) == 10.75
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
    assert divergences_after(EGTLoss(mode)).max() > 1.5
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


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="finite"):
        EGTLoss(reference=[0.0, float("nan")])
    with pytest.raises(ValueError, match="needs a `reference`"):
        EGTLoss()(torch.ones(2), groups=torch.arange(2))
    with pytest.raises(ValueError, match="from 0 to 1"):
        EGTLoss(reference=[0.0, 0.0])(torch.ones(2), groups=torch.tensor([0, 2]))
