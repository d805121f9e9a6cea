"""The files of image generators. They hold weights and losses, and no image.

What we add to training on images: a guide, and a critic on pretrained features.
"""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.data.storage import read_model, write_model
from fairteach.data.table import Table
from fairteach.gft.generator.backbones import standardise
from fairteach.gft.generator.image_networks import ImageNetworks
from fairteach.gft.generator.networks import Code, Weighted
from fairteach.gft.generator.training import History, Trainer
from fairteach.gft.settings import ImageGeneratorSettings
from fairteach.training.device import Compute, device_name
from fairteach.training.pixels import Pixels, one_hot_groups
from fairteach.training.state import load_arrays, to_arrays

TEMPERATURE = 4  # of the guide's softmax, so that an edit does not stop at the boundary
SHIFT, NOISE = 1 / 20, 0.1  # how hard images are shaken: a share of the side, and of ±1


def shift(x: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
    """The same shift on both. A pattern that fools a network in one place only is then lost."""
    reach = round(SHIFT * x.shape[2])
    by = torch.randint(-reach, reach + 1, (2,)).tolist()  # on the host, so nothing waits
    return x.roll(by, (2, 3)), fake.roll(by, (2, 3))


def shake(x: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
    """The same shift and noise on both, which drown a faint texture."""
    # On a CPU, `randn_like` is eight times slower for channels-last images.
    noise = NOISE * torch.randn(x.numel(), device=x.device).as_strided(x.shape, x.stride())
    x, fake = shift(x, fake)
    return x + noise, fake + noise


def balanced_odds(rows: Table) -> Tensor:
    """Of drawing each row, so that groups are equally common and have the same rate of the label.

    No critic then gains by changing the label, and both directions of an edit are learnt alike.
    """
    sizes = rows.cell_sizes
    return torch.from_numpy(sizes.sum(0)[rows.label] / sizes[rows.group, rows.label])


class ImageTrainer(Trainer):
    networks: ImageNetworks

    def __init__(
        self,
        networks: ImageNetworks,
        rows: Table,
        images: Pixels,
        guide: Callable[[Tensor], Tensor],
        backbone: nn.Module,
        seed: int,
    ) -> None:
        """`guide` gives the logit of the label, then those of the groups, and `backbone` the maps
        of three stages. Neither learns.
        """
        super().__init__(networks, images, one_hot_groups(rows, networks.compute.device), seed)
        self.guide, self.backbone = guide, networks.compute.place(backbone)
        self.odds = balanced_odds(rows) if networks.additions.balance_batches else None
        if self.odds is not None:
            self.prior = torch.full_like(self.prior, 1 / rows.n_groups)

    def _order(self, needed: int) -> Tensor:
        if self.odds is None:
            return super()._order(needed)
        return torch.multinomial(self.odds, needed, replacement=True)

    def _added_terms(
        self, x: Tensor, a: Tensor, target: Tensor, code: Code, fake: Tensor
    ) -> Weighted:
        weights, shaken = self.networks.settings.weights, self.networks.additions.shake_guide
        seen_x, seen_fake = shake(x, fake) if shaken else (x, fake)
        with torch.no_grad():
            label = self.guide(seen_x)[:, 0]
        after = self.guide(seen_fake)
        terms = super()._added_terms(x, a, target, code, fake) | {
            "label": (weights.label, F.smooth_l1_loss(after[:, 0], label)),
            "group": (weights.group, F.cross_entropy(after[:, 1:] / TEMPERATURE, target)),
        }
        if weights.use_backbone:
            x, fake = shift(x, fake) if shaken else (x, fake)
            terms |= self._feature_terms(x, a, target, fake, 2 * label.sigmoid() - 1)
        return terms

    def _feature_terms(
        self, x: Tensor, a: Tensor, target: Tensor, fake: Tensor, label: Tensor
    ) -> Weighted:
        """One update of the feature critic, and then its terms. `label` runs from -1 to 1."""
        critic, weights = self.networks.feature_critic, self.networks.settings.weights
        with self.networks.compute.autocast():
            real, made = standardise(self.backbone(x), self.backbone(fake))
        on_real = critic(real, a, label)
        on_made = critic([maps.detach() for maps in made], target, label)
        loss = on_real.loss_as_real + on_made.loss_as_fake + on_real.group_loss
        self._descend("feature_critic", loss)

        on_made = critic(made, target, label)
        distance = torch.stack([F.mse_loss(*pair) for pair in zip(made, real, strict=True)]).mean()
        return {
            "feature_realism": (weights.feature_realism, on_made.loss_as_real),
            "feature_group": (weights.feature_group, on_made.soft_group_loss),
            "perceptual": (weights.perceptual, distance),
        }


def read_image_generator(
    path: Path, settings: ImageGeneratorSettings, side: int, n_groups: int, compute: Compute
) -> ImageNetworks:
    networks = ImageNetworks(side, n_groups, settings, compute)
    load_arrays({"networks": networks}, read_model(path)[0])
    return networks


def write_image_generator(path: Path, trainer: Trainer, history: History) -> None:
    arrays, device = to_arrays({"networks": trainer.networks}), device_name(trainer.a.device)
    write_model(path, arrays, history=history, seed=trainer.seed, device=device)
