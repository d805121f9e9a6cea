from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import Interrupt, simulated_table, true_versions

from fairteach.errors import InputError
from fairteach.flips.probes import measure, probe_auc
from fairteach.gft.generator.tables import NeuralGenerator
from fairteach.gft.generator.training import Trainer
from fairteach.gft.settings import TableAdditions, TableWeights

pytestmark = pytest.mark.xdist_group("generator")
HELD_OUT = {"n_rows": 3000, "seed": 1, "n_groups": 3}


def start(rows, settings, device="cpu"):
    generator = NeuralGenerator.untrained(rows, settings, seed=0)
    generator.networks.to(device)
    return generator, Trainer(generator.networks, *generator.tensors(rows, 0), seed=0)


def train(rows, params, epochs, device="cpu", **settings):
    generator, trainer = start(rows, replace(params.generator, epochs=epochs, **settings), device)
    trainer.pretrain()
    trainer.fit_adversary(replace(params.adversary, epochs=epochs // 3))
    trainer.finetune(replace(params.finetune, epochs=epochs // 2), params.adversary)
    return generator


@pytest.fixture(scope="module")
def trained(params):
    return train(simulated_table(6000, n_groups=3), params, epochs=40)


def faults(versions):
    """Where counterfactuals of held-out rows are far from the causal model's own."""
    rows = simulated_table(**HELD_OUT)
    wrong = set()
    for group, (made, true) in enumerate(zip(versions, true_versions(**HELD_OUT), strict=True)):
        made = made[rows.group != group]
        true = true[rows.group != group]
        for column in ("age", "income", "hours"):
            if (made[column] - true[column]).abs().mean() > 0.15 * true[column].std():
                wrong.add(column)
        if (made["region"] == true["region"]).mean() < 0.9:
            wrong.add("region")
        # One row's new job is not determined by what is observed, but the shares are.
        shares = made["job"].value_counts(normalize=True) - true["job"].value_counts(normalize=True)
        if shares.abs().max() > 0.08:
            wrong.add("job")
    return wrong


@pytest.mark.slow
def test_recovers_the_true_counterfactuals(trained):
    assert faults(trained.versions(simulated_table(**HELD_OUT), seed=0)) == set()


def test_a_generator_that_copies_its_input_does_not():
    assert faults([simulated_table(**HELD_OUT).features] * 3) == {"income", "hours", "job"}


@pytest.mark.slow
def test_quality_tells_the_truth_from_a_copy_and_from_a_shuffle(rng):
    rows = simulated_table(1500)
    true = true_versions(1500)
    noise = pd.DataFrame(rng.normal(size=(1500, 2)))
    shuffled = [version.sample(frac=1, random_state=0).set_axis(version.index) for version in true]
    ideal = measure(rows, true, noise, seed=0)
    copy = measure(rows, [rows.features] * 2, rows.features, seed=0)
    stranger = measure(rows, shuffled, noise, seed=0)

    assert ideal[["realism_auc", "leakage_auc"]].to_numpy() == pytest.approx(0.5, abs=0.05)
    assert (copy[["realism_auc", "leakage_auc"]] > 0.8).all(axis=None)
    assert (ideal[["rank_correlation:income", "unchanged:region"]] > 0.999).all(axis=None)
    assert (stranger["rank_correlation:income"].abs() < 0.1).all()
    assert stranger["unchanged:region"].to_numpy() == pytest.approx(1 / 3, abs=0.06)


@pytest.mark.parametrize("columns", [["age", "job", "income"], ["age"], ["job"]])
@pytest.mark.parametrize("additions", [True, False])
def test_versions_are_valid_rows_and_real_in_their_own_group(params, columns, additions):
    rows = simulated_table(300)
    rows = replace(rows, features=rows.features[columns])
    switches = TableAdditions(**dict.fromkeys(asdict(params.generator.additions), additions))
    generator = train(rows, params, epochs=3, steps_per_epoch="all", additions=switches)
    for group, version in enumerate(generator.versions(rows, seed=0)):
        in_group = rows.group == group
        pd.testing.assert_frame_equal(version[in_group], rows.features[in_group])
        for column in columns:
            observed = rows.features[column]
            if column == "job":
                assert version[column].isin(observed).all()
            else:
                assert version[column].between(observed.min(), observed.max()).all()


def finetuned(params, checkpointer=lambda total, loop: range(total)):
    settings = replace(params.generator, steps_per_epoch=2)
    _, trainer = start(simulated_table(300), settings)
    phase = replace(params.finetune, epochs=3)
    history = trainer.finetune(phase, params.adversary, checkpointer)
    return torch.nn.utils.parameters_to_vector(trainer.networks.parameters()), history


def test_an_interrupted_phase_ends_the_same(params):
    interrupt = Interrupt(after=2)
    finetuned(params, interrupt)
    resumed, resumed_history = finetuned(params, interrupt)
    whole, history = finetuned(params)
    assert torch.equal(resumed, whole)
    assert resumed_history == history


def test_divergence_is_an_error_and_not_a_result(params):
    with pytest.raises(InputError, match="diverged"):
        train(simulated_table(300), params, epochs=2, learning_rate=1e4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_trains_on_a_gpu(params):
    generator = train(simulated_table(6000, n_groups=3), params, epochs=40, device="cuda")
    assert faults(generator.versions(simulated_table(**HELD_OUT), seed=0)) == set()
    assert np.isfinite(generator.codes(simulated_table(**HELD_OUT), seed=0)).all()


@pytest.mark.parametrize("mode", ["minmax", "regularised"])
@pytest.mark.slow
def test_egt_fine_tuning_presses_on_the_worst_group(params, mode):
    """The critic is made to prefer high incomes, and to find group 1 far from real."""

    def incomes(egt):
        weights = dict.fromkeys(asdict(params.generator.weights), 0.0) | {"wgan": 30.0}
        settings = replace(params.generator, weights=TableWeights(**weights), noise=1e3)
        generator, trainer = start(rows := simulated_table(600), settings)
        trainer._critic_step = lambda *batch: {}
        trainer._real_rows = lambda a: trainer.x[: len(a)] + 100 * a[:, 1:]
        generator.networks.critic_scores = lambda x, a: (x[:, 1], x[:, :2])
        phase = replace(params.finetune, epochs=2, egt=egt, mutual_information=0)
        trainer.finetune(phase, params.adversary)
        moved = generator.versions(rows, seed=0)[1]["income"] - rows.features["income"]
        return moved[rows.group == 0].mean()

    assert incomes(mode) > incomes("none") + 1


@pytest.mark.parametrize("n_rows", [1900, 12_000])
def test_a_probe_finds_the_auc_of_a_known_shift_with_all_folds_or_one(n_rows):
    rng = np.random.default_rng(0)
    y = rng.random(n_rows) < 0.5
    x = pd.DataFrame({"x": rng.normal(size=n_rows) + y})
    best_possible = 0.760  # Φ(1 / √2)
    assert probe_auc(x, y, 0) == pytest.approx(best_possible, abs=0.035)
