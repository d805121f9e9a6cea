"""Keep the synthetic rows that serve each group best, from a generator that you cannot train."""

import numpy as np

from fairteach import select_samples
from fairteach.data.simulate import simulate

real = simulate(2000, seed=0)

# In place of your generator: one that puts too much noise on one team's incomes.
generated = simulate(6000, seed=1)
noise = np.random.default_rng(0).normal(0, 30, len(generated))
generated["income"] += noise.round(1) * (generated["team"] == "a")

selection = select_samples(
    real.drop(columns="team"),
    generated.drop(columns="team"),
    real_groups=real["team"],
    generated_groups=generated["team"],
    n=1500,
)
kept = generated.iloc[selection.positions]
print(selection.by_group[["kept", "js_before", "js_after"]].round(3))
