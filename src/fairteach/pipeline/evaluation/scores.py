"""Each method's share of flips over the seeds, beside its error and gap.

From stored predictions to each method's error, gap and rates.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from fairteach.baselines.registry import METHODS
from fairteach.metrics.audit import audit_counts, score_bins
from fairteach.metrics.classification import (
    SUMMED,
    Criterion,
    Objective,
    confusion,
    error_rate,
    gap,
    nearly_constant,
)
from fairteach.metrics.intervals import Interval, mean_over_seeds, mean_over_splits

DRAWS = 2000
Paper = Mapping[str, Sequence[float]]
"""The paper's error, in per cent, and gap for some methods."""


def largest_gap(criterion: Criterion) -> int:
    return 2 if criterion == SUMMED else 1


def is_nearly_constant(rows: pd.DataFrame) -> bool:
    """`rows` has one classifier's predictions."""
    label, prediction = rows[["label", "prediction"]].to_numpy().T
    return bool(nearly_constant(confusion(label, prediction, np.zeros_like(label), 1)))


def count_nearly_constant(predictions: pd.DataFrame) -> dict[str, int]:
    """For each method that ever is: with how many seeds."""
    runs = predictions.groupby(["method", "seed"])
    return dict(Counter(str(method) for (method, _), rows in runs if is_nearly_constant(rows)))


def constant_error(
    predictions: pd.DataFrame,
    training: Mapping[int, np.ndarray],
    objective: Objective,
    test_share: float,
    one_split: bool = False,
) -> list[float | None]:
    """Of the commoner of each seed's `training` labels, on the same rows, with its interval."""
    commoner = {seed: int(labels.mean() > 0.5) for seed, labels in training.items()}
    rows = predictions.drop_duplicates(["seed", "row"])
    rows = rows.assign(method="constant", prediction=rows["seed"].map(commoner))
    found = Evidence.of(rows, "demographic_parity", objective, test_share, one_split)
    return [None if np.isnan(end) else end for end in found.estimate("error", "constant")]


def score_seeds(
    predictions: pd.DataFrame, criterion: Criterion, objective: Objective = "error"
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One line per method and seed; and one per method, seed and group."""
    codes, names = pd.factorize(predictions["group"], sort=True)
    by_run = predictions.assign(group=codes).groupby(["method", "seed"])
    scores, rates = [], []
    methods = set(predictions["method"])
    for method in [*(name for name in METHODS if name in methods), *sorted(methods - set(METHODS))]:
        for seed in predictions["seed"].unique():
            rows = by_run.get_group((method, seed))
            label, prediction, group = rows[["label", "prediction", "group"]].to_numpy().T
            group, present = pd.factorize(group, sort=True)  # a split may leave a small group out
            groups = names[present.astype(int)]
            counts = confusion(label, prediction, group, len(groups))
            found = audit_counts(counts, groups, DRAWS, np.random.default_rng(seed))
            line = found.gaps.loc["equalized_odds_sum" if criterion == SUMMED else criterion]
            run = {"method": method, "seed": seed}
            floors = line[["noise_floor", "noise_floor_95"]].to_dict()
            scores.append(
                {**run, "error": error_rate(counts, objective), "gap": line["difference"], **floors}
            )
            by_group = found.by_group.rename(columns={"count": "rows"})
            measures = by_group[["rows", "tpr", "fpr", "positive_rate"]].to_dict("list")
            rates.append(pd.DataFrame({**run, "group": groups, **measures}))
    return pd.DataFrame(scores), pd.concat(rates)


def resample(
    predictions: pd.DataFrame,
    criterion: Criterion,
    objective: Objective = "error",
    draws: int = 500,
) -> pd.DataFrame:
    """[draw, (measure, method)]: means over seeds on bootstrap samples of the one set of test rows.

    All methods get the same samples. Rows are drawn within each group and label.
    """
    runs = predictions.pivot(
        index=["group", "label", "row"], columns=["method", "seed"], values="prediction"
    )
    groups, rng = list(runs.index.unique("group")), np.random.default_rng(0)
    counts = np.zeros((draws, runs.shape[1], len(groups), 2, 2))
    for (group, label), cell in runs.groupby(["group", "label"]):
        times = rng.multinomial(len(cell), np.full(len(cell), 1 / len(cell)), draws)
        flagged = times @ cell.to_numpy(float)
        counts[:, :, groups.index(group), label] = np.stack([len(cell) - flagged, flagged], -1)
    measures = {"error": error_rate(counts, objective), "gap": gap(counts, criterion)}
    means = {
        name: pd.DataFrame(values.T, runs.columns).groupby("method").mean(skipna=False).T
        for name, values in measures.items()
    }
    return pd.concat(means, axis=1)


@dataclass(frozen=True)
class Evidence:
    scores: pd.DataFrame
    test_share: float
    resampled: pd.DataFrame | None = None
    """Given if all seeds have the same test rows. If not, each has its own split."""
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
        resampled = resample(predictions, criterion, objective) if one_split else None
        return cls(
            score_seeds(predictions, criterion, objective)[0], test_share, resampled, criterion
        )

    @property
    def methods(self) -> set[str]:
        return set(self.scores["method"])

    def estimate(self, measure: str, method: str, minus: str | None = None) -> Interval:
        """A method's mean, or its mean difference from another on the same seeds and rows."""

        def contrast(by_method: pd.DataFrame) -> np.ndarray:
            return (by_method[method] - (by_method[minus] if minus else 0)).to_numpy(float)

        values = contrast(self.scores.pivot(index="seed", columns="method", values=measure))
        if self.resampled is None:
            found = mean_over_splits(values, self.test_share)
        else:
            found = mean_over_seeds(values, contrast(self.resampled[measure]))
        most = largest_gap(self.criterion) if measure == "gap" else 1
        return found.within(-most if minus else 0, most)


def summarise(evidence: Evidence, paper: Paper) -> pd.DataFrame:
    """One line per method. A value that is undefined for one seed is undefined on average."""
    lines = []
    for method, runs in evidence.scores.groupby("method", sort=False):
        error, gaps = (evidence.estimate(measure, str(method)) for measure in ("error", "gap"))
        paper_error, paper_gap = paper.get(str(method), (np.nan, np.nan))
        lines.append(
            {
                "method": method,
                "error": error.mean,
                "gap": gaps.mean,
                "error_low": error.low,
                "error_high": error.high,
                "gap_low": gaps.low,
                "gap_high": gaps.high,
                "noise_floor": runs["noise_floor"].mean(skipna=False),
                "noise_floor_95": runs["noise_floor_95"].mean(skipna=False),
                "paper_error": paper_error / 100,
                "paper_gap": paper_gap,
                "seeds": len(runs),
            }
        )
    return pd.DataFrame(lines)


def mean_rates(rates: pd.DataFrame) -> pd.DataFrame:
    by_group = rates.drop(columns="seed").groupby(["method", "group"], sort=False)
    return by_group.mean(skipna=False).reset_index()


def label_by_score(label: np.ndarray, score: np.ndarray, group: np.ndarray) -> pd.DataFrame:
    """For each group and bin of a score: the share with label 1, and Jeffreys' 95 % interval."""
    rows = pd.DataFrame({"score": score, "share": label}).groupby([group, score_bins(score)])
    means, ones = rows.mean(), rows["share"].sum()
    low, high = (betaincinv(ones + 0.5, rows.size() - ones + 0.5, end) for end in (0.025, 0.975))
    means = means.assign(low=np.minimum(low, means["share"]), high=np.maximum(high, means["share"]))
    return means.reset_index(0, names=["group", "bin"])


def widest_rate(rates: pd.DataFrame, criterion: Criterion) -> tuple[str, pd.Series]:
    """Of the rates that `criterion` compares, the one in which one method's groups differ most.

    Also its values by group, from the highest down.
    """
    names = {"equal_opportunity": ["tpr"], "demographic_parity": ["positive_rate"]}
    compared = rates.set_index("group")[names.get(criterion, ["tpr", "fpr"])]
    widest = str((compared.max() - compared.min()).fillna(0).idxmax())
    return widest, compared[widest].sort_values(ascending=False)


def summarise_flips(
    predictions: pd.DataFrame, summary: pd.DataFrame, test_share: float, one_split: bool
) -> pd.DataFrame:
    """One line for each method of the `summary` that was examined."""
    by_method, lines = predictions.groupby("method"), []
    for line in summary[["method", "error", "gap"]].to_dict("records"):
        rows = by_method.get_group(line["method"])
        if rows["flipped"].isna().any():
            continue
        by_seed = rows.groupby("seed")
        rates = by_seed["flipped"].mean().to_numpy()
        if one_split:
            by_row = rows.groupby("row")["flipped"].mean().to_numpy()
            resampled = np.random.default_rng(0).choice(by_row, (200, len(by_row))).mean(1)
            found = mean_over_seeds(rates, resampled)
        else:
            found = mean_over_splits(rates, test_share)
        line |= dict(zip(["flips", "flips_low", "flips_high"], found.within(0, 1), strict=True))
        line["column_only"] = by_seed["column_only"].mean().mean()
        lines.append(line | {"floor": np.mean([_floor(seed) for _, seed in by_seed])})
    return pd.DataFrame(lines)


def _floor(rows: pd.DataFrame) -> float:
    groups = rows.groupby("group")["prediction"]
    positive, sizes = groups.mean().to_numpy(), groups.size().to_numpy()
    differences = np.abs(positive[:, None] - positive).sum(1) / max(len(sizes) - 1, 1)
    return float(np.average(differences, weights=sizes))
