"""Simulated tables, lessons and images."""

import numpy as np
from typer.testing import CliRunner

from fairteach.cli import app
from fairteach.data.columns import FeatureEncoder
from fairteach.data.simulate import simulate
from fairteach.data.table import Table
from fairteach.fit.students import Versions

FEATURES = ["age", "income", "hours", "job", "region"]


def fairteach(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def simulated_table(n_rows, seed=0, n_groups=2):
    rows = simulate(n_rows, seed, n_groups)
    return Table.of(rows[FEATURES], rows["hired"], rows["team"])


def true_versions(n_rows, seed=0, n_groups=2):
    return [simulate(n_rows, seed, n_groups, move_to=group)[FEATURES] for group in range(n_groups)]


def simulated_versions(n_rows, seed=0, n_groups=2):
    """With the true counterfactuals. Every lesson has the same design, so students carry over."""
    encoder = FeatureEncoder.fit(simulated_table(1000, 0, n_groups))
    versions = true_versions(n_rows, seed, n_groups)
    return Versions.build(simulated_table(n_rows, seed, n_groups), versions, encoder)


class Interrupt:
    """A `Checkpointer` that stop after `after` rounds, and then resume another loop from there."""

    def __init__(self, after):
        self.after, self.state = after, None

    def __call__(self, total, loop):
        if self.state is None:
            yield from range(self.after)
            self.state = loop.state()
        else:
            loop.restore(self.state)
            yield from range(self.after, total)


def drawn_images(n_images, seed=0, device="cpu"):
    """Rows, images, and the true counterfactuals."""
    import torch

    from fairteach.pipeline.data.causal_models import draw
    from fairteach.training.tensors import Pixels

    images, cells = draw(n_images, seed)
    rows = Table.of(cells[[]], cells["bright"], cells["colour"])
    cool, warm = (draw(n_images, seed, move_to=group)[0] for group in (0, 1))
    moved = np.where(rows.group[:, None, None, None] == 0, warm, cool)[:, None]
    return rows, *(Pixels(torch.from_numpy(array).to(device)) for array in (images, moved))
