"""Each term of each loss, alone, must move the thing that it is about in the right direction.

The things are measured here, and not read from the trainer, so a wrong sign cannot cancel.
"""

from dataclasses import asdict, replace
from functools import partial

import pytest
import torch
from helpers import drawn_images, simulated_table
from sklearn.metrics import roc_auc_score
from torch.distributions import Categorical, Normal, kl_divergence

from fairteach.gft.generator.backbones import resnet_stages, standardise
from fairteach.gft.generator.image_networks import ImageNetworks
from fairteach.gft.generator.image_training import ImageTrainer
from fairteach.gft.generator.tables import NeuralGenerator
from fairteach.gft.generator.training import Trainer
from fairteach.gft.students import new_network
from fairteach.training.device import CPU

SHARED = ["reconstruction", "kl", "wgan", "attribute", "l2", "proximity", "mutual_information"]
IMAGES_ONLY = ["label", "group", "feature_realism", "feature_group", "perceptual"]


def only(settings, term, **sizes):
    """Every other weight is 0. With no term, the generator does not move."""
    weights = {name: float(name == term) for name in asdict(settings.weights)}
    noise = 1.0 if term == "reconstruction" else 1e15
    return replace(settings, weights=type(settings.weights)(**weights), noise=noise, **sizes)


def table_trainer(settings):
    rows = simulated_table(200)
    generator = NeuralGenerator.untrained(rows, settings, seed=0)
    return Trainer(generator.networks, *generator.tensors(rows, 0), seed=0)


def image_trainer(settings):
    rows, pixels, _ = drawn_images(8)
    plain = replace(settings.additions, shake_guide=False, balance_batches=False)
    guide = partial(CPU.run, new_network("small_cnn", pixels, 0, outputs=3).eval())
    networks = ImageNetworks(
        32, 2, replace(settings, width=2, editor_width=2, additions=plain), CPU
    )
    torch.nn.init.normal_(networks.editor.colour.weight)  # or there is no edit to undo
    torch.nn.init.constant_(networks.encoder.log_variance, -20)
    return ImageTrainer(networks, rows, pixels, guide, resnet_stages(None), seed=0)


def batch(trainer):
    torch.manual_seed(1)
    x = trainer.x[torch.arange(len(trainer.a))]
    a = trainer.a
    with torch.no_grad():
        code = trainer.networks.encode(x, a)
        return x, a, code, trainer.networks.reconstruct_and_move(x, a, 1 - a, code, code.mean)[1]


def chance_of(logits, a):
    return Categorical(logits=logits).log_prob(a.argmax(1)).mean()


def feature_logits(trainer, x, fake, group):
    """For the real and the edited maps: [real in `group`, logit of each group], over all heads."""
    label = 2 * trainer.guide(x)[:, 0].sigmoid() - 1
    outputs = []
    for stages in standardise(trainer.backbone(x), trainer.backbone(fake)):
        heads = zip(trainer.networks.feature_critic.heads, stages, strict=True)
        logits = [head(maps, group, label) for head, maps in heads]
        outputs.append(
            (sum(real.mean() for real, _ in logits), sum(groups for _, groups in logits))
        )
    return outputs


@torch.no_grad()
def fault(trainer, term):
    """What `term` is there to lower."""
    nets = trainer.networks
    x, a, code, fake = batch(trainer)
    match term:
        case "reconstruction" if code.skip is not None:
            return (nets.decoder(code.mean, code.skip, a) - x).abs().mean()
        case "reconstruction":
            return (nets.decode(code.mean, a) - x)[:, : nets.sizes[0]].square().mean()
        case "categorical":
            return -(nets.decode(code.mean, a) * x)[:, nets.sizes[0] :].mean()
        case "kl":
            posterior = Normal(code.mean, (code.log_variance / 2).exp())
            return kl_divergence(posterior, Normal(0, 1)).mean()
        case "wgan":
            return -nets.critic_scores(fake, 1 - a)[0].mean()
        case "attribute":
            return -chance_of(nets.critic_scores(fake, 1 - a)[1], 1 - a)
        case "l2":
            return sum(weight.square().sum() for weight in nets.decoder.parameters())
        case "proximity":
            return (fake - x).abs().mean()
        case "mutual_information":
            guess = Categorical(logits=nets.guess_group(code.mean))
            return kl_divergence(guess, Categorical(a.mean(0))).mean()
        case "mmd":
            return torch.dist(*(code.mean[column == 1].mean(0) for column in a.T))
        case "label":
            return torch.dist(trainer.guide(fake)[:, 0], trainer.guide(x)[:, 0])
        case "group":
            return -chance_of(trainer.guide(fake)[:, 1:], 1 - a)
        case "feature_realism":
            return -feature_logits(trainer, x, fake, 1 - a)[1][0]
        case "feature_group":
            return -chance_of(feature_logits(trainer, x, fake, 1 - a)[1][1], 1 - a)
        case "perceptual":
            return sum(map(torch.dist, trainer.backbone(x), trainer.backbone(fake)))


def assert_lowers(trainer, term, params):
    """With the opponents held still."""
    descend = trainer._descend
    trainer._descend = lambda name, loss: descend(name, loss) if name == "generator" else None
    leak = float(term == "mutual_information")
    phase = replace(params.finetune, epochs=1, learning_rate=0.001, mutual_information=leak)
    before = fault(trainer, term)
    trainer.finetune(phase, params.adversary)
    assert fault(trainer, term) < before


@pytest.mark.parametrize("term", [*SHARED, "categorical", "mmd"])
def test_a_term_on_tables_lowers_what_it_is_about(params, term):
    settings = only(params.generator, term, steps_per_epoch=10)
    assert_lowers(table_trainer(settings), term, params)


@pytest.mark.parametrize("term", [*SHARED, *IMAGES_ONLY])
def test_a_term_on_images_lowers_what_it_is_about(params, term):
    settings = only(params.images.generator, term, steps_per_epoch=2)
    assert_lowers(image_trainer(settings), term, params)


def opponents(params):
    """A trainer whose generator stands still."""
    settings = only(params.generator, None, epochs=1, steps_per_epoch=30, learning_rate=0.01)
    weights = replace(settings.weights, gradient_penalty=10)
    additions = replace(settings.additions, head_sees_only_real=True)
    return table_trainer(replace(settings, weights=weights, additions=additions))


def test_the_critic_prefers_real_rows_and_keeps_its_slope_near_1(params):
    trainer = opponents(params)
    trainer.pretrain()
    x, a, _, fake = batch(trainer)
    score = trainer.networks.critic_scores(x.requires_grad_(), a)[0]
    as_moved = trainer.networks.critic_scores(fake, 1 - a)[0]
    for group in a.T.bool():
        assert score[group].mean() > as_moved[~group].mean()
    assert torch.autograd.grad(score.sum(), x)[0].norm(dim=1).mean() < 1.5


def test_the_attribute_head_learns_the_group(params):
    trainer = opponents(params)
    critic = trainer.networks.critic
    critic.register_forward_hook(lambda *call: call[2] * torch.tensor([0, 0, 1, 1]))  # no scores
    trainer.pretrain()
    logits = trainer.networks.critic_scores(trainer.x, trainer.a)[1].detach()
    assert roc_auc_score(trainer.a[:, 1], logits.softmax(1)[:, 1]) > 0.7


def test_the_adversary_learns_the_group(params):
    trainer = opponents(params)
    _, a, code, _ = batch(trainer)
    before = chance_of(trainer.networks.guess_group(code.mean), a)
    trainer.fit_adversary(replace(params.adversary, epochs=1))
    assert chance_of(trainer.networks.guess_group(code.mean), a) > before


def test_the_feature_critic_learns_its_parts(params):
    trainer = image_trainer(
        only(params.images.generator, "perceptual", epochs=1, steps_per_epoch=8)
    )
    descend = trainer._descend
    trainer._descend = lambda name, loss: descend(name, loss) if name == "feature_critic" else None
    trainer.pretrain()
    x, a, _, fake = batch(trainer)
    real, groups = feature_logits(trainer, x, fake, a)[0]
    assert real > 0 > feature_logits(trainer, x, fake, 1 - a)[1][0]
    assert torch.equal(groups.argmax(1), a.argmax(1))
