from dataclasses import asdict, replace
from functools import partial

import numpy as np
import pytest
import torch
from helpers import Interrupt, drawn_images
from torch import nn

from fairteach.data.table import Table
from fairteach.gft.generator.backbones import resnet_stages
from fairteach.gft.generator.image_networks import ImageNetworks, warp
from fairteach.gft.generator.image_training import ImageTrainer, balanced_odds
from fairteach.gft.settings import ImageAdditions
from fairteach.gft.students import new_network
from fairteach.pipeline.config.loading import load
from fairteach.training.checkpoints import no_checkpoints
from fairteach.training.device import CPU, Compute


def finetuned(params, checkpointer=no_checkpoints, additions=None):
    images = params.images
    rows, pixels, _ = drawn_images(40)
    settings = replace(
        images.generator,
        width=2,
        editor_width=2,
        steps_per_epoch=1,
        batch_size=8,
        additions=additions or images.generator.additions,
    )
    guide = partial(CPU.run, new_network("small_cnn", pixels, 0, outputs=3).eval())
    networks = ImageNetworks(32, 2, settings, CPU)
    trainer = ImageTrainer(networks, rows, pixels, guide, resnet_stages(None), seed=0)
    trainer.finetune(replace(images.finetune, epochs=3), images.adversary, checkpointer)
    return torch.cat([weight.flatten() for weight in networks.state_dict().values()])


@pytest.mark.slow
def test_every_addition_can_be_turned_off(params):
    on = asdict(params.images.generator.additions)
    with_all = finetuned(params)
    for name in on:
        changed = finetuned(params, additions=ImageAdditions(**on | {name: False}))
        assert not torch.equal(changed, with_all), name


def test_an_interrupted_phase_ends_the_same(params):
    interrupt = Interrupt(after=2)
    finetuned(params, interrupt)
    assert torch.equal(finetuned(params, interrupt), finetuned(params))


def test_the_paper_preset_has_the_layers_of_table_5():
    images = load(overrides={"preset": "paper"}).images
    with torch.device("meta"):
        networks = ImageNetworks(
            128, 2, images.generator, replace(CPU, device=torch.device("meta"))
        )

    def layers(network):
        kinds = nn.Conv2d | nn.ConvTranspose2d
        convolutions = [layer for layer in network.modules() if isinstance(layer, kinds)]
        return [
            (layer.kernel_size[0], layer.out_channels, layer.stride[0]) for layer in convolutions
        ]

    down = [(4, channels, 2) for channels in (64, 128, 256, 512, 1024)]
    assert layers(networks.encoder) == layers(networks.critic) == down
    assert layers(networks.decoder) == [(4, n, 2) for n in (1024, 512, 256, 128, 3)]
    last = [(4, 256, 1), (1, 128, 1), (1, 2, 1)]
    assert layers(networks.adversary) == [(3, 512, 1)] * 3 + [(3, 256, 1)] * 3 + last


def test_the_editor_starts_by_changing_nothing_and_can_be_left_out(params):
    rows, pixels, _ = drawn_images(4)
    x = pixels[torch.arange(4)]
    a = torch.eye(2)[rows.group]
    networks = ImageNetworks(32, 2, params.images.generator, CPU)
    assert torch.equal(networks.counterfactuals(x, a)[:, 0], pixels.bytes)

    settings = params.images.generator
    weights = replace(settings.weights, feature_realism=0, feature_group=0, perceptual=0)
    papers = ImageNetworks(32, 2, replace(settings, editor_width=0, weights=weights), CPU)
    stored = {name.partition(".")[0] for name in papers.state_dict()}
    assert stored == {"encoder", "decoder", "critic", "adversary"}
    code = papers.encode(x, a)
    assert (papers.reconstruct_and_move(x, a, 1 - a, code, code.mean)[1] - x).abs().max() > 0.01


def test_a_flow_of_whole_pixels_is_a_shift():
    images = torch.rand(1, 3, 8, 8)
    flow = torch.tensor([2, -1]).view(1, 2, 1, 1) * 2 / 8
    moved = warp(images, flow.expand(1, 2, 8, 8))
    torch.testing.assert_close(moved[..., 1:, :-2], images[..., :-1, 2:])


def test_the_gradient_of_a_flow_is_the_slope_of_the_image():
    ramp = (2 * torch.arange(8) + 1) / 8 - 1
    flow = torch.zeros(1, 2, 8, 8, requires_grad=True)
    warp((3 * ramp - 5 * ramp[:, None]).expand(1, 1, 8, 8), flow).sum().backward()
    torch.testing.assert_close(
        flow.grad, torch.tensor([3.0, -5.0]).view(1, 2, 1, 1).expand_as(flow)
    )


def test_balanced_batches_have_equal_groups_with_one_rate_of_the_label():
    label = np.array([1, 0, 0, 0, 0, 0, 1, 0])
    group = np.array([0] * 6 + [1] * 2)
    odds = balanced_odds(Table(None, label, group, ("a", "b"))).numpy()
    shares = np.bincount(2 * group + label, odds) / odds.sum()
    assert shares == pytest.approx([3 / 8, 1 / 8, 3 / 8, 1 / 8])


@pytest.mark.parametrize("bf16", [False, True])
def test_three_groups_train_in_either_precision(params, bf16):
    rows, pixels, _ = drawn_images(12)
    rows = replace(rows, group=np.arange(12) % 3, groups=tuple("abc"))
    compute = Compute(CPU.device, bf16)
    settings = replace(
        params.images.generator, width=2, editor_width=2, epochs=1, steps_per_epoch=1
    )
    guide = partial(compute.run, new_network("small_cnn", pixels, 0, outputs=4).eval())
    networks = ImageNetworks(32, 3, settings, compute)
    trainer = ImageTrainer(networks, rows, pixels, guide, resnet_stages(None), seed=0)
    trainer.pretrain()
    nn.init.normal_(networks.editor.colour.weight)  # one step moves no pixel by a whole level
    moved = networks.counterfactuals(pixels[torch.arange(12)], trainer.a)
    assert moved.shape == (12, 2, 32, 32, 3)
    assert not torch.equal(moved[:, 0], moved[:, 1])
