"""What we add to training on images: a guide, and a critic on pretrained features.

The file of an image generator holds its weights and losses, and no image.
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
from fairteach.gft.generator.training import Code, History, Trainer, Weighted
from fairteach.gft.settings import ImageGeneratorSettings
from fairteach.training.device import Compute, device_name
from fairteach.training.tensors import Pixels, load_arrays, one_hot_groups, to_arrays

TEMPERATURE = 4  # of the guide's softmax, so that an edit does not stop at the boundary
SHIFT = 1 / 20  # the furthest that an image is shifted, as a share of its side
NOISE = 0.1  # the standard deviation of the noise, on pixels from -1 to 1


def shift(x: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
    """Shift both alike, so that a pattern that fools a network in one place only is lost."""
    reach = round(SHIFT * x.shape[2])
    by = torch.randint(-reach, reach + 1, (2,)).tolist()  # on the host, so nothing waits
    return x.roll(by, (2, 3)), fake.roll(by, (2, 3))


def shake(x: Tensor, fake: Tensor) -> tuple[Tensor, Tensor]:
    """Give both the same shift and the same noise, which drown a faint texture."""
    # On a CPU, `randn_like` is eight times slower for channels-last images.
    noise = NOISE * torch.randn(x.numel(), device=x.device).as_strided(x.shape, x.stride())
    x, fake = shift(x, fake)
    return x + noise, fake + noise


def balanced_odds(rows: Table) -> Tensor:
    """Return odds of drawing each row that make the groups equal in size and in label rate.

    No critic then gains by changing the label, and both directions of an edit are learnt alike.
    """
    sizes = rows.cell_sizes
    return torch.from_numpy(sizes.sum(0)[rows.label] / sizes[rows.group, rows.label])


class ImageTrainer(Trainer):
    """Trains a generator for images, with the help of two networks that do not learn.

    Parameters
    ----------
    networks : ImageNetworks
        The generator, which is trained in place.
    rows : Table
        The images' labels and groups.
    images : Pixels
        The training images.
    guide : callable
        It gives an image's logit of the label, and then those of the groups.
    backbone : torch.nn.Module
        It gives an image's maps after each of three stages.
    seed : int
        The seed of the batches and of all noise.
    """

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
        groups = one_hot_groups(rows, networks.compute.device)
        super().__init__(networks, images, groups, seed)
        self.guide = guide
        self.backbone = networks.compute.place(backbone)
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
        """Add the guide's terms: an edit keeps the label, and reaches the new group."""
        weights = self.networks.settings.weights
        shaken = self.networks.additions.shake_guide
        seen_x, seen_fake = shake(x, fake) if shaken else (x, fake)
        with torch.no_grad():
            label_logit = self.guide(seen_x)[:, 0]
        fake_logits = self.guide(seen_fake)

        terms = super()._added_terms(x, a, target, code, fake)
        label_loss = F.smooth_l1_loss(fake_logits[:, 0], label_logit)
        group_loss = F.cross_entropy(fake_logits[:, 1:] / TEMPERATURE, target)
        terms["label"] = (weights.label, label_loss)
        terms["group"] = (weights.group, group_loss)
        if weights.use_backbone:
            if shaken:
                x, fake = shift(x, fake)
            terms |= self._feature_terms(x, a, target, fake, 2 * label_logit.sigmoid() - 1)
        return terms

    def _feature_terms(
        self, x: Tensor, a: Tensor, target: Tensor, fake: Tensor, label: Tensor
    ) -> Weighted:
        """Update the feature critic, and then return its terms. `label` runs from -1 to 1."""
        critic = self.networks.feature_critic
        weights = self.networks.settings.weights
        with self.networks.compute.autocast():
            real_maps, fake_maps = standardise(self.backbone(x), self.backbone(fake))
        on_real = critic(real_maps, a, label)
        on_fake = critic([maps.detach() for maps in fake_maps], target, label)
        loss = on_real.loss_as_real + on_fake.loss_as_fake + on_real.group_loss
        self._descend("feature_critic", loss)

        on_fake = critic(fake_maps, target, label)
        by_stage = [F.mse_loss(*pair) for pair in zip(fake_maps, real_maps, strict=True)]
        distance = torch.stack(by_stage).mean()
        return {
            "feature_realism": (weights.feature_realism, on_fake.loss_as_real),
            "feature_group": (weights.feature_group, on_fake.soft_group_loss),
            "perceptual": (weights.perceptual, distance),
        }


def read_image_generator(
    path: Path, settings: ImageGeneratorSettings, side: int, n_groups: int, compute: Compute
) -> ImageNetworks:
    """Build the networks for these settings, and load their stored weights."""
    networks = ImageNetworks(side, n_groups, settings, compute)
    arrays, _ = read_model(path)
    load_arrays({"networks": networks}, arrays)
    return networks


def write_image_generator(path: Path, trainer: Trainer, history: History) -> None:
    """Store the trainer's networks, with the losses of the phase that has just ended."""
    arrays = to_arrays({"networks": trainer.networks})
    device = device_name(trainer.a.device)
    write_model(path, arrays, history=history, seed=trainer.seed, device=device)
