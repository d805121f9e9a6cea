"""What each part buys: the tuned mix with one thing changed, and EGT in fine-tuning."""

from collections.abc import Iterable
from functools import cache

import pandas as pd

from fairteach.baselines.registry import TUNED
from fairteach.fit.settings import Goal
from fairteach.metrics.classification import STRATA, Criterion
from fairteach.metrics.intervals import mean_over_splits
from fairteach.pipeline.evaluation.scores import Evidence


def compare(
    predictions: pd.DataFrame,
    quality: pd.DataFrame,
    changes: Iterable[str],
    goal: Goal,
    test_share: float,
) -> pd.DataFrame:
    """One line a change. With another criterion, gaps are those of that criterion."""

    @cache
    def evidence(criterion: Criterion) -> Evidence:
        return Evidence.of(predictions, criterion, goal.objective, test_share)

    quality = quality.replace({"generator": {"learned": TUNED}})
    measures = quality.drop(columns=["seed", "group"]).groupby("generator").mean(skipna=False)
    measures["rank_correlation"] = measures.filter(like="rank_correlation:").min(axis=1)
    lines = []
    for change in (name for name in changes if name in set(predictions["method"])):
        found = evidence(change if change in STRATA else goal.criterion)
        line = {"change": change, "untaught_gap": found.estimate("gap", "real").mean}
        for measure in ("error", "gap"):
            line[measure] = found.estimate(measure, change).mean
            ends = [f"{measure}_{end}" for end in ("change", "low", "high")]
            line |= dict(zip(ends, found.estimate(measure, change, TUNED), strict=True))
        lines.append(line)
    kept = measures[["realism_auc", "leakage_auc", "rank_correlation"]]
    return pd.DataFrame(lines).join(kept, on="change")


def compare_variants(audits: pd.DataFrame, students: Evidence) -> pd.DataFrame:
    """Each quantity for the plain generator and for `egt`, with their paired difference."""
    lines = []
    for measure, title in {"js": "Jensen-Shannon", "tv": "Total variation"}.items():
        runs = audits[audits["measure"] == measure].groupby(["seed", "variant"])
        for name, values in {"δ": runs["delta"], "Worst group": runs["value"]}.items():
            by_seed = values.max(skipna=False).unstack()
            change = mean_over_splits(
                (by_seed["egt"] - by_seed["plain"]).to_numpy(), students.test_share
            ).within(-1, 1)
            means = by_seed[["plain", "egt"]].mean(skipna=False)
            lines.append((f"{name}, {title}", *means, *change))
    for measure in ("error", "gap"):
        means = [students.estimate(measure, variant).mean for variant in ("plain", "egt")]
        lines.append((f"Student's {measure}", *means, *students.estimate(measure, "egt", "plain")))
    return pd.DataFrame(lines, columns=["quantity", "plain", "egt", "change", "low", "high"])


def summarise_audits(audits: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """From one line a seed, measure and group: the means by [measure, group], and by measure."""
    values = audits.groupby(["measure", "group"])["value"].mean(skipna=False).unstack()
    runs = audits.drop_duplicates(["measure", "seed"]).eval("unequal = p_value < 0.05")
    by_measure = runs.groupby("measure", sort=False)
    means = by_measure[["delta", "floor"]].mean(skipna=False)
    return values, means.join(by_measure["unequal"].agg(unequal="sum", runs="size"))
