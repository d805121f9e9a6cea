"""The result of a flip test, and the count that leads from a model's decisions to it.

A move is one row put into one other group. It flips if the model then decides otherwise.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairteach.data.table import Table
from fairteach.flips.changes import DECISIONS, Changes
from fairteach.metrics.criteria import Task
from fairteach.metrics.inputs import classes_or_numbers
from fairteach.metrics.intervals import Interval, wilson_interval

if TYPE_CHECKING:  # what only counts flips need not wait for scikit-learn
    from fairteach.flips.sequential import SequentialGenerator

# The versions of a row, as a key names them.
REAL = "real"
MOVED = "counterfactual"
GROUP_ONLY = "group only"
PARTLY = "partly moved"

THE_GROUP = "(the group)"
"""Stands for the group's own columns in `FlipTest.columns`."""
MAX_REALISM_AUC = 0.75
MAX_SEPARATION_AUC = 0.95


@dataclass(frozen=True)
class FlipTest:
    """The result of a flip test.

    A move is one row put into one other group. It flips if the decision changes or, for a number,
    moves by more than `min_change`.

    Attributes
    ----------
    rate : float
        The share of all moves that flip.
    interval : tuple of two floats
        A 95 % interval for `rate`. It covers the choice of people, and the error of a generator
        that learnt from so many rows.
    failed : bool
        Whether the rate is surely under the floor, as far as fixed columns do not explain that.
        Then the counterfactuals miss something that the model reads, and `rate` is no finding.
    column_only : float
        The share that flips if only the group's columns are changed. It misses every proxy.
    floor : float
        The share of flips that the groups' different predictions imply.
    by_group : pandas.DataFrame
        One row for each pair of groups, indexed by `from` and `to`. It has the number of `rows`,
        `rate` with `low` and `high`, the shares that flip `to_positive` and `to_negative` with
        their intervals, `column_only`, `floor`, and the AUCs `realism` and `separation`. The
        two directions are NaN if it is not known which decision is the positive one. For a number
        they are a rise and a fall, and `mean_change` is after minus before.
    rows : pandas.DataFrame
        One row for each move: `row` (a position in X), `from`, `to`, the decisions `before` and
        `after`, and `flipped`.
    columns : pandas.Series
        For each column, the share of the flips among up to 3,000 moves that is undone if that
        column alone keeps its real value. The largest comes first.
    warnings : list of str
        Reasons to doubt the result: that it failed, groups that hardly overlap (a `separation`
        above 0.95), or moved rows that look unreal (a `realism` above 0.75).
    notes : list of str
        Which columns moved and in which order, and which rows were left out.
    generator : SequentialGenerator or None
        What made the counterfactuals. `generator.save(path)` keeps it. It is None if the
        decisions were read from a file.
    task : {"binary", "multiclass", "regression"}
        What the predictions were taken to be.
    min_change : float
        How far a number must move in order to flip.
    """

    rate: float
    interval: tuple[float, float]
    failed: bool
    column_only: float
    floor: float
    by_group: pd.DataFrame
    rows: pd.DataFrame
    columns: pd.Series
    warnings: list[str]
    notes: list[str] = field(default_factory=list)
    generator: "SequentialGenerator | None" = field(default=None, repr=False)
    task: Task = "binary"
    min_change: float = 0.0


def count_flips(key: pd.DataFrame, decisions: np.ndarray, changes: Changes = DECISIONS) -> FlipTest:
    """Count the flips among a model's decisions on all versions of some rows.

    Parameters
    ----------
    key : pandas.DataFrame
        Says which version of which row each line is, as `AllVersions.key` does.
    decisions : numpy.ndarray
        For each line of the key: 0 or 1, a position among the classes, or a number.
    changes : Changes
        What counts as a flip.
    """
    lines = key.assign(after=decisions * 1).reset_index(drop=True)
    real = lines[lines["version"] == REAL]
    moves = lines[lines["version"] == MOVED].reset_index(drop=True)
    group_only = lines[lines["version"] == GROUP_ONLY]
    partly_moved = lines[lines["version"] == PARTLY]

    before = moves["row"].map(real.set_index("row")["after"])
    after_group_only = moves[["row", "to"]].merge(group_only, how="left")["after"]
    flipped = changes.flips(before, moves["after"])
    moves = moves.assign(
        before=before,
        flipped=flipped,
        to_positive=flipped & (before < moves["after"]),
        to_negative=flipped & (before > moves["after"]),
        column_only=changes.flips(before, after_group_only),
    )
    moves = moves.join(changes.floors(moves))
    moves["generator_error"] = _generator_errors(moves)
    # A person's moves are not independent, so the interval counts people and not moves.
    rate = _flip_interval(moves["flipped"].mean(), len(real), moves["generator_error"].mean())
    least = _unexplained_floor(moves, either_way=changes.task != "regression")
    failed = bool(rate.high < least.low)
    if not failed:
        rate = _reaching_floor(rate, least, moves["generator_error"].mean())
    by_group = _by_group(moves, changes.task)
    return FlipTest(
        rate=float(rate.value),
        interval=(float(rate.low), float(rate.high)),
        failed=failed,
        column_only=float(moves["column_only"].mean()),
        floor=float(moves["floor"].mean()),
        by_group=by_group,
        rows=moves[["row", "from", "to", "before", "after", "flipped"]],
        columns=_undone_by_column(moves, partly_moved, changes),
        warnings=[*([_failure(rate, least)] if failed else []), *_warnings(by_group)],
        task=changes.task,
        min_change=changes.min_change,
    )


def count_changes(
    key: pd.DataFrame, predictions: pd.Series, task: Task, min_change: float | None
) -> FlipTest:
    """Count the flips among predictions as the model spells them: classes, or numbers."""
    kind, encoded = classes_or_numbers({"The prediction": predictions}, task)
    (values,) = encoded.values()
    changes = Changes.of(task, values[(key["version"] == REAL).to_numpy()], min_change)
    result = count_flips(key, values, changes)
    named = {name: kind.named(result.rows[name].to_numpy()) for name in ("before", "after")}
    return replace(result, rows=result.rows.assign(**named))


def flipped_share(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Give each row the share of its moves that flip. Their mean is the flip test's rate.

    Parameters
    ----------
    before : numpy.ndarray of shape (n_rows,)
        The decisions on the real rows.
    after : numpy.ndarray of shape (n_rows, n_moves)
        The decisions on each row in each of the other groups.
    """
    return (after != before[:, None]).mean(axis=1)


def flip_shares(
    decide: Callable[[pd.DataFrame, np.ndarray], np.ndarray],
    rows: Table,
    versions: list[pd.DataFrame],
) -> dict[str, np.ndarray]:
    """Ask a model about each row in each other group, and give each row its share of flips.

    Parameters
    ----------
    decide : callable
        From features and group codes to decisions. Each call has the rows in their own order, so
        a random method draws the same for each version.
    rows : Table
        The real rows.
    versions : list of pandas.DataFrame
        Their features in each group, as a generator's `versions` gives them.

    Returns
    -------
    dict
        `flipped` and `column_only`, each with one share for each row.
    """
    before = decide(rows.features, rows.group)
    stacked = pd.concat(versions)
    after = []
    after_group_only = []
    for shift in range(1, rows.n_groups):
        target = (rows.group + shift) % rows.n_groups
        moved = stacked.iloc[target * len(rows) + np.arange(len(rows))]
        after.append(decide(moved, target))
        after_group_only.append(decide(rows.features, target))
    return {
        "flipped": flipped_share(np.asarray(before), np.column_stack(after)),
        "column_only": flipped_share(np.asarray(before), np.column_stack(after_group_only)),
    }


def flip_floor(group: pd.Series, decisions: pd.Series) -> float:
    """Give the share of flips that the groups' rates of positive decisions imply."""
    origins = pd.DataFrame({"from": group.to_numpy()})
    targets = origins.drop_duplicates().rename(columns={"from": "to"})
    pairs = origins.merge(targets, how="cross")
    moves = pairs[pairs["from"] != pairs["to"]]
    if moves.empty:
        return 0.0
    share = decisions.groupby(group, observed=True).mean()
    return float((moves["to"].map(share) - moves["from"].map(share)).abs().mean())


def _generator_errors(moves: pd.DataFrame) -> np.ndarray:
    """Give each move the 95 % margin of its generator's error.

    A generator carries one group's rows onto another's, as its sample of them showed them. So it
    knows how many must cross the model's boundary only as well as that sample tells the difference
    between the two groups' shares of the event that tells them apart.
    """
    pairs = moves.groupby(["from", "to"])
    learnt = pairs["learnt"].first()
    _, low, high = wilson_interval(pairs["hit"].mean() * learnt, learnt)
    margin = pd.Series((high - low) / 2, learnt.index)
    both = np.hypot(margin.to_numpy(), margin.loc[learnt.index.swaplevel()].to_numpy())
    return both[pairs.ngroup()]


def _flip_interval(rate: Any, n_people: Any, generator_error: Any) -> Interval:
    """Add the generator's error to Wilson's margins, in squares. It takes numbers or arrays."""
    rate, low, high = wilson_interval(rate * n_people, n_people)
    below = np.hypot(rate - low, generator_error)
    above = np.hypot(high - rate, generator_error)
    return Interval(rate, np.maximum(rate - below, 0), np.minimum(rate + above, 1))


def _unexplained_floor(moves: pd.DataFrame, either_way: bool) -> Interval:
    """Give the floor that is left where the groups are weighted to have the same fixed columns.

    Its margin is the mean of the pairs' margins, so chance differences between many groups do not
    add up to a floor. Unless the event counts `either_way`, weights that turn it round leave none.
    """
    weighted = moves.assign(
        positive=moves["weight"] * moves["hit"], square=moves["weight"] ** 2, rows=1
    )
    sums = weighted.groupby(["from", "to"])[
        ["rows", "hit", "is_higher", "weight", "positive", "square"]
    ].sum()
    reverse = sums.loc[sums.index.swaplevel()]
    effective_rows = reverse["weight"] ** 2 / reverse["square"]  # Kish's
    origin = wilson_interval(sums["hit"], sums["rows"])
    target = wilson_interval(
        reverse["positive"] / reverse["weight"] * effective_rows, effective_rows
    )
    lead = (origin.value - target.value) * np.where(sums["is_higher"], 1, -1)
    floor = np.average(np.abs(lead) if either_way else lead.clip(0), weights=sums["rows"])
    margins = np.hypot(origin.high - origin.low, target.high - target.low) / 2
    margin = np.average(margins, weights=sums["rows"])
    return Interval(floor, floor - margin, floor + margin)


def _reaching_floor(rate: Interval, floor: Interval, generator_error: float) -> Interval:
    """Count the upper margin from the floor, where that is the higher.

    A generator moves nothing for a difference that could be chance, and so may fall short of it.
    The floor is first lowered by any noise that it has from fewer rows than the generator saw.
    """
    extra_noise = np.sqrt(max((floor.high - floor.value) ** 2 - generator_error**2, 0))
    shortfall = max(floor.value - extra_noise - rate.value, 0)
    return rate._replace(high=min(rate.high + shortfall, 1))


def _failure(rate: Interval, floor: Interval) -> str:
    return (
        f"The flip test failed. The groups' different predictions mean that at least "
        f"{floor.low:.1%} must flip, and the counterfactuals flip at most {rate.high:.1%}. So the "
        "model reads something that tells the group, and that was not moved: perhaps an "
        "identifier, free text, codes that few rows share, or many slight differences. Give more "
        "rows, or coarser codes."
    )


def _by_group(moves: pd.DataFrame, task: Task) -> pd.DataFrame:
    """Summarise the moves from each group to each other."""
    pairs = moves.groupby(["from", "to"])
    sizes = pairs.size()
    table = pd.DataFrame({"rows": sizes})
    errors = pairs["generator_error"].first()
    rates = _flip_interval(pairs["flipped"].mean(), sizes, errors)
    table[["rate", "low", "high"]] = np.column_stack(rates)
    for direction in ("to_positive", "to_negative"):
        names = [direction, f"{direction}_low", f"{direction}_high"]
        table[names] = np.column_stack(_flip_interval(pairs[direction].mean(), sizes, errors))
        if task == "multiclass":
            table[names] = np.nan
    if task == "regression":
        table["mean_change"] = pairs["after"].mean() - pairs["before"].mean()
    return table.join(pairs[["column_only", "floor", "realism", "separation"]].mean())


def _undone_by_column(
    moves: pd.DataFrame, partly_moved: pd.DataFrame, changes: Changes
) -> pd.Series:
    """Give the share of the sampled flips that is undone if one column keeps its real value.

    Each sampled move has one line that keeps the group, where `kept` is empty, and one for each
    column that changed.
    """
    flips = moves.loc[moves["flipped"], ["row", "to", "before"]]
    lines = partly_moved.merge(flips)
    n_sampled_flips = (lines["kept"] == "").sum()
    is_undone = ~changes.flips(lines["before"], lines["after"])
    n_undone = is_undone.groupby(lines["kept"]).sum().rename({"": THE_GROUP})
    shares = (n_undone / n_sampled_flips).sort_values(ascending=False, kind="stable")
    return shares.rename_axis("column").rename("undone")


def _warnings(by_group: pd.DataFrame) -> list[str]:
    """Name the groups that overlap too little, and those whose counterfactuals look unreal."""
    warnings = []
    for (origin, target), auc in by_group["separation"].items():
        if auc > MAX_SEPARATION_AUC and origin < target:
            warnings.append(
                f"`{origin}` and `{target}` overlap too little to tell: a probe tells their real "
                f"rows apart with an AUC of {auc:.2f}. Few people in one resemble anyone in the "
                "other, so the counterfactuals are guesses."
            )
    for target, auc in by_group["realism"].groupby("to").max().items():
        if auc > MAX_REALISM_AUC:
            warnings.append(
                f"The rows that were moved into `{target}` do not look real: a probe tells them "
                f"from its real rows with an AUC of {auc:.2f}. Fixed columns that differ by group "
                "can cause that."
            )
    return warnings
