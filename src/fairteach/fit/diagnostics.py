"""The flip test of the model that `fairteach teach` made, for its report.

A taught model's scores on held-out rows: AUC, calibration, other cut-offs and tolerances.
"""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fairteach.errors import InputError
from fairteach.fit.dataset import Dataset
from fairteach.fit.model import Model
from fairteach.fit.options import TeachOptions
from fairteach.fit.trial import Trial
from fairteach.fit.verdict import Terms, gap_interval
from fairteach.flips.result import flips_of
from fairteach.flips.versions import People, all_versions, fit_generator
from fairteach.metrics.intervals import ALPHA, Tree, Z, defined, estimate, wilson

SHARES = (0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)  # of the rows, flagged at the other cut-offs
BINS, BIN_ROWS = 10, 50


def auc(label: pd.Series, score: pd.Series) -> Tree:
    """With DeLong's interval."""
    beaten = score.rank() - score.groupby(label).rank()  # rows of the other label; a tie is half
    ones, zeros = beaten[label == 1], beaten[label == 0]
    if ones.empty or zeros.empty:
        return estimate(np.nan, np.nan, np.nan)
    value = ones.mean() / len(zeros)
    half = Z * np.hypot(ones.sem() / len(zeros), zeros.sem() / len(ones))
    return estimate(value, *np.clip([value - half, value + half], 0, 1))


def calibration(rows: pd.DataFrame, terms: Terms) -> Tree:
    """By group, `probability` against the share with label 1: in all, and in bins of equal size.

    A group is `off` if its labels are unlike its probabilities, allowing for the number of groups.
    """
    found, z = {}, -ndtri(ALPHA / 2 / rows["group"].nunique())
    for name in terms.groups(rows):
        if (own := rows[rows["group"] == name]).empty:
            continue
        label, probability = own["label"], own["probability"]
        n_bins = np.clip(len(own) // BIN_ROWS, 1, BINS)
        bins = own.groupby((probability.rank() - 1) * n_bins // len(own))
        stated, observed = bins["probability"].mean(), bins["label"].mean()
        _, low, high = wilson(label.sum(), len(own), z)
        flagged = label[own["prediction"] == 1]
        found[name] = {
            "auc": auc(label, own["score"]),
            "stated": float(probability.mean()),
            "observed": estimate(*wilson(label.sum(), len(own))),
            "off": not low <= probability.mean() <= high,
            "calibration_error": float(np.average(abs(stated - observed), weights=bins.size())),
            "precision": estimate(*wilson(flagged.sum(), len(flagged))),
            "bins": {"stated": stated.tolist(), "observed": observed.tolist()},
        }
    return found


def cut_offs(rows: pd.DataFrame, terms: Terms) -> list[Tree]:
    """What the model does if a `score` above another value than 0.5 is flagged."""
    score, found = rows["score"].to_numpy(), {}
    others = np.quantile(score, 1 - np.array(SHARES), method="lower").tolist()
    for cut_off in [0.5, *others]:
        counts = terms.counts(rows, score > cut_off)
        flagged, gap = counts[..., 1].sum(), gap_interval(terms.rates(counts))
        if cut_off == 0.5 or (flagged and flagged not in found):
            found[flagged] = {
                "cut_off": cut_off,
                "ours": cut_off == 0.5,
                "flag_rate": float(flagged / len(rows)),
                "error": defined(terms.errors(counts)[terms.measure].item()),
                "gap": estimate(*gap),
                "not_met": bool(gap[1] > terms.goal.max_gap),
            }
    return [found[flagged] for flagged in sorted(found)]


def curve(rows: pd.DataFrame, predictions: pd.DataFrame, terms: Terms) -> pd.DataFrame:
    """`predictions` has a column for each tolerance. The error is the one that was kept low."""
    lines = []
    for tolerance in sorted(predictions.columns):
        counts = terms.counts(rows, predictions[tolerance])
        error, gap = terms.errors(counts)[terms.measure], gap_interval(terms.rates(counts))[0]
        lines.append([tolerance, error.item(), gap, predictions[tolerance].mean()])
    return pd.DataFrame(lines, columns=["tolerance", "error", "gap", "flag_rate"])


def reliance(
    scores: Callable[[np.ndarray], np.ndarray], x: np.ndarray, blocks: Mapping[str, np.ndarray]
) -> dict[str, float]:
    """For each block of `x`'s columns, the share of predictions that change if it is shuffled."""
    order, x = np.random.default_rng(0).permutation(len(x)), x.copy(order="F")
    flagged, changed = scores(x) > 0.5, {}
    for name, columns in blocks.items():
        real = x[:, columns]
        x[:, columns] = real[order]
        changed[name] = float(((scores(x) > 0.5) != flagged).mean())
        x[:, columns] = real
    return dict(sorted(changed.items(), key=lambda item: -item[1]))


MOST_COLUMNS, MOST_ROWS = 30, 5000
LEARNT_FROM = 3000  # rows. A rate needs fewer than a list of people does.


def own_flips(job: TeachOptions, data: Dataset, trial: Trial) -> Tree:
    """By the sequential generator, which teaches under neither teacher. Or else `why_not`."""
    taught = trial.taught
    used = list(taught.model.columns.used)
    if data.score:
        return {"why_not": "your model would have to score the counterfactuals"}
    if data.inputs.embedded:
        return {"why_not": "images would need a generator of their own"}
    if len(used) > MOST_COLUMNS:
        return {"why_not": f"it would take long with over {MOST_COLUMNS} columns"}

    def people(rows: pd.Index, most: int) -> People:
        rows = rows[data.group[rows].isin(taught.rows.groups)]
        rows = rows[np.random.default_rng(job.seed).permutation(len(rows))[:most]].sort_values()
        features = data.features.loc[rows, used]
        return People(features, features, data.group[rows], features[[]], data.kinds)

    try:
        generator = fit_generator(people(data.group.index[trial.training], LEARNT_FROM), max_fits=0)
        versions = all_versions(
            people(trial.rows.index, MOST_ROWS), generator, job.seed, explained=False
        )
    except InputError:
        return {"why_not": "some group has too few rows"}

    def rates(model: Model) -> Tree:
        found = flips_of(versions.key, (model.scores(versions.cells, versions.key["to"]) > 0.5) * 1)
        others = {"column_only": found.column_only, "floor": found.floor}
        return estimate(found.rate, *found.interval) | others

    before = None if data.baseline else rates(taught.plain)
    return {"rows": versions.key["row"].nunique(), "before": before, "after": rates(taught.model)}
