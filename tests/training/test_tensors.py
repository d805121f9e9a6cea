import pytest
import torch

from fairteach.training.tensors import load_arrays, to_arrays


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_training_with_two_parameter_groups_goes_on_exactly(dtype):
    def fresh(seed):
        torch.manual_seed(seed)
        layer = torch.nn.Linear(3, 2, dtype=dtype)
        groups = [{"params": [layer.weight]}, {"params": [layer.bias], "lr": 0.5}]
        return {"layer": layer, "adam": torch.optim.Adam(groups, lr=0.1)}

    def learn(parts):
        parts["adam"].zero_grad()
        parts["layer"](torch.ones(3, dtype=dtype)).square().sum().backward()
        parts["adam"].step()
        return parts["layer"].state_dict()

    first = fresh(0)
    second = fresh(1)
    learn(first)
    load_arrays(second, to_arrays(first))
    torch.testing.assert_close(learn(second), learn(first), rtol=0, atol=0)
