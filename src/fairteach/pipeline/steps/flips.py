"""The steps of teaching with counterfactual pairs, and of its comparison with its peers.

The sequential generator teaches here, so it judges nothing. A table is examined by the paper's
generator, and a simulation by its true counterfactuals.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from fairteach.baselines.flip_peers import PEERS, Training
from fairteach.baselines.registry import PAIRS
from fairteach.data.output import write_csv
from fairteach.data.table import Table
from fairteach.fit.calibration import log_odds
from fairteach.fit.fitting import DirectFit, fit_model
from fairteach.fit.model import Model
from fairteach.fit.settings import Goal
from fairteach.fit.students import LogisticStudent
from fairteach.flips.result import flip_shares, flipped_share
from fairteach.gft.stored import read_versions
from fairteach.metrics.criteria import Objective, confusion, error_rate
from fairteach.pipeline.data.causal_models import simulated_rows
from fairteach.pipeline.evaluation.scores import write_runs
from fairteach.pipeline.paper import flips
from fairteach.pipeline.paper.figures import save, styled
from fairteach.pipeline.paper.tables import write_markdown

CUT_OFFS = np.arange(-4, 4.1, 0.25)  # in logits, at which every model of a peer is tried
NEW_PEOPLE = 1_000_000  # added to a simulation's seed, for its test rows


def teach_pairs(
    known: Path,
    test: Path,
    examined: Path,
    limit: float,
    objective: Objective,
    sees_group: bool,
    l2: float,
    seed: int,
    predictions: Path,
) -> None:
    """Teach with a limit on flips alone, and predict the test rows and their counterfactuals."""
    model = _fit(Table.read(known), limit, objective, sees_group, l2, seed).model
    rows = Table.read(test)

    def decide(features: pd.DataFrame, group: np.ndarray) -> np.ndarray:
        return model.matrix_scores(_matrix(model, features, group)) > 0.5

    score = model.matrix_scores(_matrix(model, rows.features, rows.group))
    run = {"method": PAIRS, "prediction": score > 0.5, "score": score}
    run |= flip_shares(decide, rows, read_versions(examined, rows))
    write_runs(predictions, rows, seed, [run])


def trace_table(
    known: Path,
    test: Path,
    examined: Path,
    limits: list[float],
    title: str,
    objective: Objective,
    sees_group: bool,
    l2: float,
    seed: int,
    points: Path,
) -> None:
    """Measure the error and the flips of every model of every method, on one split."""
    rows = Table.read(test)
    fit = _fit(Table.read(known), limits[0], objective, sees_group, l2, seed)
    measured = _measure(fit, limits, l2, rows, read_versions(examined, rows), objective)
    measured.assign(table=title, seed=seed, simulated=False).to_parquet(points)


def trace_simulation(
    simulation: str,
    rows: int,
    test_rows: int,
    limits: list[float],
    l2: float,
    seed: int,
    points: Path,
) -> None:
    """Do the same on a simulation, with new people and their true counterfactuals."""
    fit = _fit(simulated_rows(simulation, rows, seed), limits[0], "error", True, l2, seed)
    new_people = partial(simulated_rows, simulation, test_rows, seed + NEW_PEOPLE)
    test = new_people()
    truth = [new_people(move_to=group).features for group in range(test.n_groups)]
    measured = _measure(fit, limits, l2, test, truth, "error")
    measured.assign(table=simulation.capitalize(), seed=seed, simulated=True).to_parquet(points)


def _fit(
    rows: Table, limit: float, objective: Objective, sees_group: bool, l2: float, seed: int
) -> DirectFit:
    index = rows.features.index
    fit = fit_model(
        rows.features,
        pd.Series(rows.label, index),
        pd.Series(rows.group_names, index),
        Goal(criterion="equalized_odds", max_gap=1, max_flips=limit, objective=objective),
        student=LogisticStudent(l2=l2),
        sees_group=sees_group,
        min_group=1,
        seed=seed,
    )
    assert isinstance(fit, DirectFit)
    return fit


def _matrix(model: Model, features: pd.DataFrame, group: np.ndarray) -> np.ndarray:
    return model.encoder.matrix(model.columns.apply(features.reset_index(drop=True)), group)


def _measure(
    fit: DirectFit,
    limits: list[float],
    l2: float,
    test: Table,
    versions: list[pd.DataFrame],
    objective: Objective,
) -> pd.DataFrame:
    """Give a line for each method, setting and cut-off."""
    group = np.repeat(np.arange(test.n_groups), len(test))
    x = _matrix(fit.model, pd.concat(versions), group)
    is_real = test.group[:, None] == np.arange(test.n_groups)

    def line(
        method: str, setting: str, logits: np.ndarray, cut_off: float = 0
    ) -> dict[str, object]:
        decisions = cut_off < logits.reshape(test.n_groups, -1).T
        real = decisions[is_real]
        moved = decisions[~is_real].reshape(len(test), -1)
        counts = confusion(test.label, real.astype(int), test.group, test.n_groups)
        return {
            "method": method,
            "setting": setting,
            "cut_off": cut_off,
            "error": float(error_rate(counts, objective)),
            "flips": flipped_share(real, moved).mean(),
            "flagged": real.mean(),
        }

    lines = [line(flips.PLAIN, "", log_odds(fit.plain.matrix_scores(x)))]
    for limit in limits:
        logits = log_odds(fit.with_limits(max_flips=limit).matrix_scores(x))
        lines.append(line(flips.PAIRS, f"{limit:g}", logits))
    training = _for_peers(fit, l2)
    for peer, models in PEERS.items():
        for setting, logit in models(training):
            logits = logit(x[:, : training.x.shape[1]], group)
            lines += [line(peer, setting, logits, cut) for cut in [-np.inf, *CUT_OFFS, np.inf]]
    return pd.DataFrame(lines)


def _for_peers(fit: DirectFit, l2: float) -> Training:
    """Hand the peers the rows and the counterfactuals that taught our method."""
    rows = fit.rows
    encoder = fit.model.encoder
    widths = [1] * len(encoder.mean) + [len(known) for known in encoder.categories.values()]
    sources = np.repeat(np.arange(len(widths)), widths)
    x = encoder.matrix(rows.features, rows.group)[:, : len(sources)]
    assert fit.pairs is not None
    pairs = fit.pairs._replace(x=fit.pairs.x[:, : len(sources)])
    return Training(x, rows.label, rows.group, sources, pairs, l2)


@styled
def compare_flips(
    points: list[Path],
    limit: float,
    rows: int,
    preset: str,
    test_share: float,
    points_csv: Path,
    csv: Path,
    markdown: Path,
    figure: list[Path],
) -> None:
    """Write the table and the figure of error against flips."""
    measured = pd.concat(map(pd.read_parquet, points), ignore_index=True)
    curves = flips.mean_curves(measured)
    compared = flips.at_equal_flips(measured, limit, test_share)
    label = flips.label(measured, rows, preset)
    write_csv(curves, points_csv)
    write_csv(compared, csv)
    write_markdown(flips.comparison_table(compared, limit, label), markdown)
    save(flips.draw_curves(curves, label), figure)
