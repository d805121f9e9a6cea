"""Error against flips: teaching with counterfactual pairs beside its peers.

A peer's curve is the lower convex hull of all its models at all cut-offs, by their means over the
seeds. So it has the best settings in hindsight, and any random mixture of two. Ours has neither.
"""

import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fairteach.metrics.intervals import Interval, mean_over_splits
from fairteach.pipeline.evaluation.scores import as_columns
from fairteach.report.blocks import TextTable
from fairteach.report.text import number

PLAIN = "Plain"
PAIRS = "Counterfactual pairs"
POINT = ["method", "setting", "cut_off"]
PEER_COLOURS = ["0.65", "0.3", "#009E73", "#0072B2", "#56B4E9", "#CC79A7", "#E69F00"]
PANELS_IN_A_ROW = 3


def mean_curves(measured: pd.DataFrame) -> pd.DataFrame:
    """Average each point over the seeds, and keep those that are on their method's curve."""
    by_point = measured.groupby(["table", *POINT], sort=False)
    means = by_point[["error", "flips", "flagged"]].mean().reset_index()
    curves = [
        points if method in (PLAIN, PAIRS) else _lower_hull(points)
        for (_, method), points in means.groupby(["table", "method"], sort=False)
    ]
    return pd.concat(curves, ignore_index=True)


def _lower_hull(points: pd.DataFrame) -> pd.DataFrame:
    """From the point with the fewest flips, go on to where the error falls most steeply."""
    points = points.sort_values(["flips", "error"], kind="stable")
    flips = points["flips"].to_numpy()
    error = points["error"].to_numpy()
    corners = [0]
    while True:
        last = corners[-1]
        better = np.flatnonzero((flips > flips[last]) & (error < error[last]))
        if not len(better):
            return points.iloc[corners]
        slopes = (error[better] - error[last]) / (flips[better] - flips[last])
        corners.append(better[slopes.argmin()])


def at_equal_flips(measured: pd.DataFrame, limit: float, test_share: float) -> pd.DataFrame:
    """Give each peer's error at the flips that our method has under `limit`, and ours minus that.

    A simulation's seeds share no rows, so `test_share` widens only the intervals of real tables.
    """
    curves = mean_curves(measured)
    lines = []
    for table, of_table in measured.groupby("table", sort=False):
        errors = of_table.pivot_table("error", "seed", POINT)
        ours = of_table[(of_table["method"] == PAIRS) & (of_table["setting"] == f"{limit:g}")]
        ours = ours.set_index("seed")
        plain = of_table[of_table["method"] == PLAIN]
        shared = 0 if of_table["simulated"].all() else test_share
        peers = curves[(curves["table"] == table) & ~curves["method"].isin([PLAIN, PAIRS])]
        for peer, curve in peers.groupby("method", sort=False):
            corners = errors[list(curve[POINT].itertuples(index=False, name=None))]
            shares = [
                np.interp(ours["flips"].mean(), curve["flips"], one) for one in np.eye(len(curve))
            ]
            by_seed = corners @ np.array(shares)  # the mixture of two corners that has our flips
            difference = mean_over_splits((ours["error"] - by_seed).to_numpy(), shared)
            lines.append(
                {
                    "table": table,
                    "plain_error": plain["error"].mean(),
                    "plain_flips": plain["flips"].mean(),
                    "flips": ours["flips"].mean(),
                    "error": ours["error"].mean(),
                    "peer": peer,
                    "peer_error": by_seed.mean(),
                    **as_columns(difference),
                }
            )
    return pd.DataFrame(lines)


def label(measured: pd.DataFrame, n_rows: int, preset: str) -> str:
    """Say what was measured, for a caption."""
    n_seeds = measured["seed"].nunique()
    seeds = f"means of {n_seeds} seeds" if n_seeds > 1 else "one seed"
    return (
        f"Logistic regression, {preset} preset, {seeds}. "
        f"Simulations: {n_rows:,} training rows, true counterfactuals. Real tables: the paper's "
        "generator's."
    )


def comparison_table(compared: pd.DataFrame, limit: float, label: str) -> TextTable:
    """Set our method against the best peer on each table."""
    best = compared.loc[compared.groupby("table", sort=False)["peer_error"].idxmin()]
    lines = [
        {
            "Table": row["table"],
            "Plain: error %": number(100 * row["plain_error"], 1),
            "Plain: flips %": number(100 * row["plain_flips"], 1),
            "Pairs: error %": number(100 * row["error"], 1),
            "Pairs: flips %": number(100 * row["flips"], 1),
            "Best peer": row["peer"],
            "Its error %": number(100 * row["peer_error"], 1),
            "Pairs minus peer": f"{Interval.of(row).scaled(100):+.1f}",
        }
        for row in best.to_dict("records")
    ]
    caption = (
        f"{label} Pairs were taught with max_flips {limit:g} and no tolerance. Each peer is read "
        "at the same flips, with its best settings and cut-offs in hindsight. The differences are "
        "in points, with 95 % intervals if there are three seeds."
    )
    return TextTable(pd.DataFrame(lines), caption)


def draw_curves(curves: pd.DataFrame, label: str) -> Figure:
    """Draw error against flips, with a panel for each table and a curve for each method."""
    by_table = curves.groupby("table", sort=False)
    n_columns = min(by_table.ngroups, PANELS_IN_A_ROW)
    n_rows = math.ceil(by_table.ngroups / n_columns)
    figure = Figure(figsize=(max(1 + 3.2 * n_columns, 7), 1.4 + 2.8 * n_rows))
    for place, (table, of_table) in enumerate(by_table, start=1):
        axes = figure.add_subplot(n_rows, n_columns, place)
        colours = iter(PEER_COLOURS)
        for method, points in of_table.groupby("method", sort=False):
            points = points.sort_values("flips")
            x = 100 * points["flips"]
            y = 100 * points["error"]
            if method == PLAIN:
                axes.plot(x, y, "o", color="black", label=method, zorder=4)
            elif method == PAIRS:
                axes.plot(x, y, "*-", color="#B2182B", markersize=8, label=method, zorder=3)
            else:
                axes.plot(x, y, color=next(colours), linewidth=1.2, label=method)
        axes.set(title=str(table), xlabel="Decisions that flip (%)", ylabel="Test error (%)")
        axes.set_xlim(left=0)
    handles, names = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, names, loc="outside lower center", ncols=5 if n_columns > 2 else 3)
    figure.suptitle(label.replace(". Simulations", ".\nSimulations"), fontsize="medium")
    return figure
