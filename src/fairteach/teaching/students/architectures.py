"""The networks that classify images. Each is a body and a linear head over its features."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.data.images.pixels import Pixels
from fairteach.teaching.settings import Architecture

FEATURES = 32


class WhitenedConv(nn.Conv2d):
    """A convolution that learns as if the patches that it sees were whitened.

    Most of a photograph's variance is in its brightness. Without this, a few epochs of SGD find
    little of the fine detail. The whitening is folded into the kernel, so it costs almost nothing.
    """

    whitening: Tensor

    def __init__(self, outputs: int, size: int, stride: int) -> None:
        super().__init__(3, outputs, size, stride, (size - stride) // 2, bias=False)
        self.register_buffer("whitening", torch.eye(3 * size**2))

    def fit(self, images: Tensor) -> None:
        patches = F.unfold(images, self.kernel_size, stride=self.stride).mT.flatten(0, 1).double()
        variances, axes = torch.linalg.eigh(patches.T @ patches / len(patches))
        self.whitening.copy_(axes / (variances + 0.01).sqrt() @ axes.T)

    def forward(self, x: Tensor) -> Tensor:
        kernel = (self.weight.flatten(1) @ self.whitening).view(self.weight.shape)
        return F.conv2d(x, kernel, None, self.stride, self.padding)


def small_cnn(side: int, outputs: int) -> nn.Sequential:
    """Three convolutions that shrink the image sixteenfold, and one hidden layer."""
    channels = [32, 48, 64]
    weighted: list[nn.Module] = [WhitenedConv(channels[0], 6, 4)]
    weighted += [nn.Conv2d(*pair, 3, 2, 1, bias=False) for pair in pairwise(channels)]
    body = nn.Sequential()
    for convolution, width in zip(weighted, channels, strict=True):
        body.extend([convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)])
    hidden = nn.Linear(channels[-1] * (side // 16) ** 2, FEATURES, bias=False)
    body.extend([nn.Flatten(), hidden, nn.BatchNorm1d(FEATURES), nn.ReLU()])
    return nn.Sequential(body, nn.Linear(FEATURES, outputs))


def vgg16(side: int, outputs: int) -> nn.Sequential:
    """torchvision's, untrained, with the batch normalisation that a rate of 0.1 calls for."""
    from torchvision.models import vgg16_bn  # takes seconds to import

    body = vgg16_bn(num_classes=outputs)
    return nn.Sequential(body, body.classifier.pop(-1))


ARCHITECTURES = {"small_cnn": small_cnn, "vgg16": vgg16}


def new_network(kind: Architecture, images: Pixels, seed: int, outputs: int = 1) -> nn.Sequential:
    """An untrained network for these training images."""
    torch.manual_seed(seed)
    network = ARCHITECTURES[kind](images.side, outputs)
    for module in network.modules():
        if isinstance(module, WhitenedConv):
            module.fit(images[next(images.chunks())].cpu())
    return network
