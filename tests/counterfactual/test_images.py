from dataclasses import asdict, replace
from functools import partial

import numpy as np
import pytest
import torch
from helpers import Interrupt, drawn_images
from torch import nn

from fairteach.config.loading import load
from fairteach.counterfactual.images.networks import ImageNetworks
from fairteach.counterfactual.images.quality import Seen, measure
from fairteach.counterfactual.settings import ImageAdditions
from fairteach.counterfactual.training import Trainer
from fairteach.data.table import Table
from fairteach.teaching.students.architectures import new_network
from fairteach.training.device import CPU
from fairteach.training.loops import no_checkpoints


def finetuned(params, checkpointer=no_checkpoints, additions=None, **weights):
    images, (rows, pixels, _) = params.images, drawn_images(40)
    settings = replace(
        images.generator,
        width=2,
        steps_per_epoch=1,
        batch_size=8,
        weights=replace(images.generator.weights, **weights),
        additions=additions or images.generator.additions,
    )
    guide = partial(CPU.run, new_network("small_cnn", pixels, 0, outputs=3).eval())
    networks = ImageNetworks(32, 2, settings, CPU, guide)
    trainer = Trainer(networks, pixels, torch.eye(2)[rows.group], seed=0)
    trainer.finetune(replace(images.finetune, epochs=3), images.adversary, checkpointer)
    return torch.cat([weight.flatten() for weight in networks.state_dict().values()])


@pytest.mark.parametrize("term", ["kl", "wgan", "attribute", "l2", "proximity", "label", "group"])
def test_every_term_takes_part_in_training(params, term):
    assert not torch.equal(finetuned(params), finetuned(params, **{term: 0}))


def test_every_addition_can_be_turned_off(params):
    on, ours = asdict(params.images.generator.additions), finetuned(params)
    for name in on:
        changed = finetuned(params, additions=ImageAdditions(**on | {name: False}))
        assert not torch.equal(changed, ours), name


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
        found = [layer for layer in network.modules() if isinstance(layer, kinds)]
        return [(layer.kernel_size[0], layer.out_channels, layer.stride[0]) for layer in found]

    down = [(4, channels, 2) for channels in (64, 128, 256, 512, 1024)]
    assert layers(networks.encoder) == layers(networks.critic) == down
    assert layers(networks.decoder) == [(4, n, 2) for n in (1024, 512, 256, 128, 3)]
    last = [(4, 256, 1), (1, 128, 1), (1, 2, 1)]
    assert layers(networks.adversary) == [(3, 512, 1)] * 3 + [(3, 256, 1)] * 3 + last


def test_quality_counts_positives_apart():
    rows = Table(None, np.zeros(4, int), np.array([0, 0, 0, 1]), ("a", "b"))
    as_a = np.array([[1, 1, 0], [1, 1, 0], [-1, 1, 0], [-1, 0, 1]])
    as_b = np.array([[1, 0, 1], [-1, 0, 1], [-1, 1, 0], [-1, 0, 1]])
    versions = [Seen(logits, np.zeros((4, 1))) for logits in (as_a, as_b)]
    into_a, into_b = measure(rows, versions, np.full((4, 2), 0.1), seed=0).to_dict("records")
    assert (into_b["flipped"], into_b["label_kept_positive"]) == (pytest.approx(2 / 3), 0.5)
    assert (into_b["label_kept_negative"], into_b["positives"]) == (1, 2)
    assert into_a["flipped"] == 0
    assert np.isnan(into_a["label_kept_positive"])
