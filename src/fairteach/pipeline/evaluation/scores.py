"""Stored predictions, and from them each method's error, gap, rates and flips, with intervals.

A run is one classifier's predictions for all held-out rows, and a file holds any number of runs.
Throughout, `predictions` has a line for each method, seed and test row, with the `COLUMNS`. A table
has its own split for each seed. Images have one split for all.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from fairteach.baselines.registry import METHODS
from fairteach.data.table import Table
from fairteach.flips.result import flip_floor
from fairteach.metrics.audit import audit_counts
from fairteach.metrics.criteria import (
    Criterion,
    Objective,
    confusion,
    criterion_named,
    error_rate,
    gap,
    nearly_constant,
)
from fairteach.metrics.intervals import Interval, bootstrap, mean_over_seeds, mean_over_splits

COLUMNS = ["method", "seed", "row", "label", "group", "prediction", "score"]
"""The columns that every file has."""
FLIPS = ["flipped", "column_only"]
"""The further columns of a method that took the flip test."""
Runs = list[dict[str, Any]]
"""Each has a `method`, its `prediction` and `score` for each row, and any facts about it."""
Paper = Mapping[str, Sequence[float]]
"""The paper's error, in per cent, and gap for some methods."""
NOISE_FLOOR_DRAWS = 2000
FLIP_DRAWS = 200
GROUP_RATES = ["tpr", "fpr", "positive_rate"]
"""The rates that the tables give for each group."""


def write_runs(path: Path, rows: Table, seed: int, runs: Runs) -> None:
    """Write the runs of one seed, with a line for each run and row. There may be none."""
    truth = pd.DataFrame(
        {"row": rows.features.index, "label": rows.label, "group": rows.group_names}
    )
    frames = [truth.assign(seed=seed, **run) for run in runs]
    frame = pd.concat(frames) if frames else pd.DataFrame(columns=COLUMNS)
    frame = frame.astype({"prediction": np.int64, "score": float})
    frame[[*COLUMNS, *frame.columns.drop(COLUMNS)]].to_parquet(path, index=False)


def as_columns(interval: Interval, value: str = "difference", prefix: str = "") -> dict[str, float]:
    """Give an interval as three cells of a table's row, from which `Interval.of` reads it back."""
    return {value: interval.value, f"{prefix}low": interval.low, f"{prefix}high": interval.high}


def largest_gap(criterion: Criterion) -> int:
    """Give the largest value that a criterion's gap can take."""
    definition = criterion_named(criterion)
    return len(definition.rates) if definition.summed else 1


def score_seeds(
    predictions: pd.DataFrame, criterion: Criterion, objective: Objective = "error"
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Measure each method with each seed.

    Returns
    -------
    scores : DataFrame
        The error, the gap and its noise floor, with a line for each method and seed.
    rates : DataFrame
        The number of rows and the `GROUP_RATES`, with a line for each method, seed and group.
    """
    group_codes, group_names = pd.factorize(predictions["group"], sort=True)
    by_run = predictions.assign(group=group_codes).groupby(["method", "seed"])
    scores = []
    rates = []
    for method in _in_table_order(predictions["method"].unique()):
        for seed in predictions["seed"].unique():
            rows = by_run.get_group((method, seed))
            label, prediction, group = rows[["label", "prediction", "group"]].to_numpy().T
            group, present = pd.factorize(group, sort=True)  # a split may leave a small group out
            groups = group_names[present.astype(int)]
            counts = confusion(label, prediction, group, len(groups))
            audit = audit_counts(counts, groups, NOISE_FLOOR_DRAWS, np.random.default_rng(seed))

            run = {"method": method, "seed": seed}
            measured = audit.gaps.loc[criterion_named(criterion).name]
            scores.append(
                {
                    **run,
                    "error": error_rate(counts, objective),
                    "gap": measured["difference"],
                    "noise_floor": measured["noise_floor"],
                    "noise_floor_95": measured["noise_floor_95"],
                }
            )
            by_group = audit.by_group.rename(columns={"count": "rows"})
            columns = by_group[["rows", *GROUP_RATES]].to_dict("list")
            rates.append(pd.DataFrame({**run, "group": groups, **columns}))
    return pd.DataFrame(scores), pd.concat(rates)


def _in_table_order(methods: Iterable[str]) -> list[str]:
    """Put the methods that we ship first, as in the registry, and then a user's by name."""
    names = set(methods)
    shipped = [name for name in METHODS if name in names]
    return shipped + sorted(names - set(METHODS))


def resample(
    predictions: pd.DataFrame,
    criterion: Criterion,
    objective: Objective = "error",
    draws: int = 500,
) -> pd.DataFrame:
    """Give the means over the seeds on bootstrap samples of the one set of test rows.

    All methods get the same samples. Rows are drawn within each group and label. The result has a
    line for each draw, and its columns are (measure, method).
    """
    runs = predictions.pivot(
        index=["group", "label", "row"], columns=["method", "seed"], values="prediction"
    )
    groups = list(runs.index.unique("group"))
    rng = np.random.default_rng(0)
    counts = np.zeros((draws, runs.shape[1], len(groups), 2, 2))
    for (group, label), cell in runs.groupby(["group", "label"]):
        times_drawn = bootstrap(np.ones(len(cell), int), draws, rng)
        positives = times_drawn @ cell.to_numpy(float)
        negatives = len(cell) - positives
        counts[:, :, groups.index(group), label] = np.stack([negatives, positives], -1)

    measures = {"error": error_rate(counts, objective), "gap": gap(counts, criterion)}
    means = {}
    for measure, values in measures.items():
        by_run = pd.DataFrame(values.T, runs.columns)
        means[measure] = by_run.groupby("method").mean(skipna=False).T
    return pd.concat(means, axis=1)


@dataclass(frozen=True)
class MethodScores:
    """Each method's error and gap with each seed, and what an interval of their means needs.

    Parameters
    ----------
    scores : DataFrame
        The first result of `score_seeds`.
    test_share : float
        The share of all rows that a split holds out.
    resampled : DataFrame, optional
        The result of `resample`, if all seeds have the same test rows. Without it, each seed has
        its own split.
    criterion : str
        What the gap measures.
    """

    scores: pd.DataFrame
    test_share: float
    resampled: pd.DataFrame | None = None
    criterion: Criterion = "equalized_odds"

    @classmethod
    def of(
        cls,
        predictions: pd.DataFrame,
        criterion: Criterion,
        objective: Objective,
        test_share: float,
        one_split: bool = False,
    ) -> Self:
        """Score the predictions. With `one_split`, all seeds have the same test rows."""
        scores, _ = score_seeds(predictions, criterion, objective)
        resampled = resample(predictions, criterion, objective) if one_split else None
        return cls(scores, test_share, resampled, criterion)

    @property
    def methods(self) -> set[str]:
        """The methods that were scored."""
        return set(self.scores["method"])

    def estimate(self, measure: str, method: str, minus: str | None = None) -> Interval:
        """Give a method's mean "error" or "gap", with its interval.

        With `minus`, give its mean difference from that method, on the same seeds and rows.
        """

        def contrast(by_method: pd.DataFrame) -> np.ndarray:
            values = by_method[method] - by_method[minus] if minus else by_method[method]
            return values.to_numpy(float)

        by_seed = contrast(self.scores.pivot(index="seed", columns="method", values=measure))
        if self.resampled is None:
            mean = mean_over_splits(by_seed, self.test_share)
        else:
            mean = mean_over_seeds(by_seed, contrast(self.resampled[measure]))
        most = largest_gap(self.criterion) if measure == "gap" else 1
        least = -most if minus else 0
        return mean.within(least, most)


def summarise(scored: MethodScores, paper: Paper) -> pd.DataFrame:
    """Give a line for each method: its means over the seeds, and the paper's figures.

    A value that is undefined for one seed is undefined on average.
    """
    lines = []
    for method, runs in scored.scores.groupby("method", sort=False):
        mean_error = scored.estimate("error", str(method))
        mean_gap = scored.estimate("gap", str(method))
        paper_error, paper_gap = paper.get(str(method), (np.nan, np.nan))
        lines.append(
            {
                "method": method,
                "error": mean_error.value,
                "gap": mean_gap.value,
                "error_low": mean_error.low,
                "error_high": mean_error.high,
                "gap_low": mean_gap.low,
                "gap_high": mean_gap.high,
                "noise_floor": runs["noise_floor"].mean(skipna=False),
                "noise_floor_95": runs["noise_floor_95"].mean(skipna=False),
                "paper_error": paper_error / 100,
                "paper_gap": paper_gap,
                "seeds": len(runs),
            }
        )
    return pd.DataFrame(lines)


def count_nearly_constant(predictions: pd.DataFrame) -> dict[str, int]:
    """Count the seeds with which a method is nearly constant, for each method that ever is."""
    n_seeds: Counter[str] = Counter()
    for (method, _), rows in predictions.groupby(["method", "seed"]):
        label, prediction = rows[["label", "prediction"]].to_numpy().T
        one_group = np.zeros_like(label)
        if nearly_constant(confusion(label, prediction, one_group, 1)):
            n_seeds[str(method)] += 1
    return dict(n_seeds)


def constant_error(
    predictions: pd.DataFrame,
    training_labels: Mapping[int, np.ndarray],
    objective: Objective,
    test_share: float,
    one_split: bool = False,
) -> Interval:
    """Give the test error of always predicting the commoner of each seed's training labels."""
    commoner = {seed: int(labels.mean() > 0.5) for seed, labels in training_labels.items()}
    rows = predictions.drop_duplicates(["seed", "row"])
    rows = rows.assign(method="constant", prediction=rows["seed"].map(commoner))
    scored = MethodScores.of(rows, "demographic_parity", objective, test_share, one_split)
    return scored.estimate("error", "constant")


def mean_rates(rates: pd.DataFrame) -> pd.DataFrame:
    """Average the rates of `score_seeds` over the seeds."""
    by_group = rates.drop(columns="seed").groupby(["method", "group"], sort=False)
    return by_group.mean(skipna=False).reset_index()


def widest_rate(rates: pd.DataFrame, criterion: Criterion) -> tuple[str, pd.Series]:
    """Find the rate in which one method's groups differ most, of those that `criterion` compares.

    Return its name, and its values by group from the highest down.
    """
    compared = rates.set_index("group")[list(criterion_named(criterion).distinct_rates)]
    spread = compared.max() - compared.min()
    widest = str(spread.fillna(0).idxmax())
    return widest, compared[widest].sort_values(ascending=False)


def summarise_flips(
    predictions: pd.DataFrame, summary: pd.DataFrame, test_share: float, one_split: bool
) -> pd.DataFrame:
    """Give a line for each method of `summary` that took the flip test, with its error and gap."""
    by_method = predictions.groupby("method")
    lines = []
    for line in summary[["method", "error", "gap"]].to_dict("records"):
        rows = by_method.get_group(line["method"])
        if rows["flipped"].isna().any():
            continue
        by_seed = rows.groupby("seed")
        floors = [flip_floor(run["group"], run["prediction"]) for _, run in by_seed]
        lines.append(
            {
                **line,
                **as_columns(_mean_flips(rows, test_share, one_split), "flips", "flips_"),
                "column_only": by_seed["column_only"].mean().mean(),
                "floor": np.mean(floors),
            }
        )
    return pd.DataFrame(lines)


def _mean_flips(rows: pd.DataFrame, test_share: float, one_split: bool) -> Interval:
    """Give one method's share of flips over the seeds."""
    by_seed = rows.groupby("seed")["flipped"].mean().to_numpy()
    if not one_split:
        return mean_over_splits(by_seed, test_share).within(0, 1)
    by_row = rows.groupby("row")["flipped"].mean().to_numpy()
    # `bootstrap` would draw other samples, and so move the published intervals.
    resampled = np.random.default_rng(0).choice(by_row, (FLIP_DRAWS, len(by_row))).mean(1)
    return mean_over_seeds(by_seed, resampled).within(0, 1)
