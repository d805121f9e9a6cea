"""Train a denoiser so that it serves a small group as well as a large one. It needs torch."""

import torch

from fairteach import EGTLoss

torch.manual_seed(0)
groups = (torch.rand(2000) < 0.1).long()
directions = torch.tensor([[2.0, 2.0], [2.0, -2.0]])
x = torch.randn(2000, 1) * directions[groups]
noisy = x + torch.randn_like(x)


def train(objective) -> torch.Tensor:
    """Give each group's loss after training. `objective` turns the samples' losses into one."""
    model = torch.nn.Linear(2, 2)
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(300):
        losses = (model(noisy) - x).square().mean(1)
        optimiser.zero_grad()
        objective(losses).backward()
        optimiser.step()
    return torch.stack([losses[groups == group].mean() for group in (0, 1)]).detach()


# A group's reference is what a model of that group alone attains.
reference = torch.stack([train(lambda losses, g=g: losses[groups == g].mean())[g] for g in (0, 1)])
equal = EGTLoss("minmax", reference=reference)
excess = {
    "ordinary": train(torch.mean) - reference,
    "equal": train(lambda losses: equal(losses, groups=groups)) - reference,
}
for name, (large, small) in excess.items():
    print(
        f"{name}: above its reference by {large:.2f} in the large group, {small:.2f} in the small"
    )
