import copy

import pytest
import torch

from fairteach.training.descent import Adam, Sgd


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize(
    ("ours", "theirs", "options"),
    [(Adam, torch.optim.Adam, {"maximize": True}), (Sgd, torch.optim.SGD, {"momentum": 0.9})],
)
def test_the_steps_are_those_of_torch_optim(ours, theirs, options, fused):
    torch.manual_seed(0)
    x, first = torch.randn(8, 3), torch.nn.Linear(3, 2)
    second, options = copy.deepcopy(first), options | {"weight_decay": 0.1, "fused": fused}
    descent, reference = (
        ours(first.parameters(), 0.1, **options),
        theirs(second.parameters(), 0.1, **options),
    )
    for _ in range(5):
        descent.minimise(first(x).square().mean())
        reference.zero_grad()
        second(x).square().mean().backward()
        reference.step()
    assert torch.equal(first.weight, second.weight)
