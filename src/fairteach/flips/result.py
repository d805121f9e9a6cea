"""From a model's decisions on all versions to the share of them that flip."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairteach.metrics.intervals import wilson

if TYPE_CHECKING:
    from fairteach.flips.sequential import SequentialGenerator

REAL, MOVED, GROUP_ONLY, PARTLY = "real", "counterfactual", "group only", "partly moved"
THE_GROUP = "(the group)"
UNREAL, APART = 0.75, 0.95  # the AUCs of realism and of separation that get a warning
MOVE = ["row", "to"]


@dataclass(frozen=True)
class FlipTest:
    """A move is one row put into one other group. It flips if the decision changes."""

    rate: float
    """The share of all moves that flip."""
    interval: tuple[float, float]
    """95 %, for the choice of people. It leaves out the generator's own error."""
    column_only: float
    """The share that flips if only the group's columns are changed."""
    floor: float
    """The share that the groups' different rates of positive decisions imply."""
    by_group: pd.DataFrame
    """The same for each `from` and `to`, with the shares that flip each way, and the probes."""
    rows: pd.DataFrame
    """Each move: `row`, `from`, `to`, the decisions `before` and `after`, and `flipped`."""
    columns: pd.Series
    """The share of a sample of the flips that is undone if one column keeps its real value."""
    warnings: list[str]
    notes: list[str] = field(default_factory=list)
    """Which columns moved and in which order, and which rows were left out."""
    generator: "SequentialGenerator | None" = field(default=None, repr=False)
    """`generator.save(path)` keeps it."""


def flips_of(key: pd.DataFrame, decisions: np.ndarray) -> FlipTest:
    """`key` is that of `AllVersions`, and `decisions` has a 0 or 1 for each of its lines."""
    lines = key.assign(after=decisions).reset_index(drop=True)
    real, moves, alone, partly = (
        lines[lines["version"] == kind] for kind in (REAL, MOVED, GROUP_ONLY, PARTLY)
    )
    before, positive = real.set_index("row")["after"], real.groupby("from")["after"].mean()
    moves = moves.assign(before=moves["row"].map(before)).reset_index(drop=True)
    only_group = moves[MOVE].merge(alone, how="left")["after"]
    moves = moves.assign(
        flipped=moves["before"] != moves["after"],
        to_positive=moves["before"] < moves["after"],
        to_negative=moves["before"] > moves["after"],
        column_only=moves["before"] != only_group,
        floor=(moves["to"].map(positive) - moves["from"].map(positive)).abs(),
    )
    rate, low, high = wilson(moves["flipped"].mean() * len(real), len(real)).tolist()
    by_group = _by_group(moves)
    return FlipTest(
        rate,
        (low, high),
        float(moves["column_only"].mean()),
        float(moves["floor"].mean()),
        by_group,
        moves[["row", "from", "to", "before", "after", "flipped"]],
        _undone(moves, partly),
        _warnings(by_group),
    )


def _by_group(moves: pd.DataFrame) -> pd.DataFrame:
    pairs = moves.groupby(["from", "to"])
    found = pd.DataFrame({"rows": pairs.size()})
    for name, prefix in [("flipped", ""), *((w, f"{w}_") for w in ("to_positive", "to_negative"))]:
        columns = [name if prefix else "rate", f"{prefix}low", f"{prefix}high"]
        found[columns] = wilson(pairs[name].sum(), found["rows"]).T
    return found.join(pairs[["column_only", "floor", "realism", "separation"]].mean())


def _undone(moves: pd.DataFrame, partly: pd.DataFrame) -> pd.Series:
    """Each sampled move has a line that keeps the group, and one for each column that changed."""
    flips = partly.merge(moves.loc[moves["flipped"], [*MOVE, "before"]])
    undone = (flips["after"] == flips["before"]).groupby(flips["kept"]).sum()
    shares = undone.rename({"": THE_GROUP}) / (flips["kept"] == "").sum()
    return shares.sort_values(ascending=False, kind="stable").rename_axis("column").rename("undone")


def _warnings(by_group: pd.DataFrame) -> list[str]:
    pairs = by_group.reset_index().to_dict("records")
    apart = [
        f"`{pair['from']}` and `{pair['to']}` overlap too little to tell: a probe tells their real "
        f"rows apart with an AUC of {pair['separation']:.2f}. Few people in one resemble anyone in "
        "the other, so the counterfactuals are guesses."
        for pair in pairs
        if pair["separation"] > APART and pair["from"] < pair["to"]
    ]
    unreal = [
        f"The rows that were moved into `{group}` do not look real: a probe tells them from its "
        f"real rows with an AUC of {auc:.2f}. Fixed columns that differ by group can cause that."
        for group, auc in by_group["realism"].groupby("to").max().items()
        if auc > UNREAL
    ]
    return apart + unreal
