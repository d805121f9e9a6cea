"""Error against gap over a range of tolerances, and who is best at equal gap."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fairteach.errors import InputError
from fairteach.metrics.classification import Criterion, Objective, confusion, error_rate, gap
from fairteach.metrics.uncertainty import Estimate, mean_over_splits
from fairteach.report.figures import marks
from fairteach.report.tables import About, Captioned
from fairteach.report.text import number, plus_minus
from fairteach.teaching.students.named import student_title

OURS, PLAIN = "gft_tuned", "real"
POINT = ["student", "method", "tolerance"]
LEVELS = (1, 1.5, 2, 3, 4)  # the gaps at which methods are compared, in noise floors


def score_runs(
    predictions: pd.DataFrame, criterion: Criterion, objective: Objective
) -> pd.DataFrame:
    """One line for each method, student, tolerance and seed."""
    codes, groups = pd.factorize(predictions["group"])
    keys, lines = ["method", "student", "tolerance", "seed"], []
    for key, rows in predictions.assign(group=codes).groupby(keys, dropna=False, sort=False):
        label, prediction, group = rows[["label", "prediction", "group"]].to_numpy().T
        counts = confusion(label, prediction, group, len(groups))
        line = dict(zip(keys, key, strict=True))
        line |= {
            "error": float(error_rate(counts, objective)),
            "gap": float(gap(counts, criterion)),
        }
        lines.append(line | rows.iloc[0].reindex(["random", "needs_group"]).to_dict())
    return pd.DataFrame(lines).astype({"tolerance": float})


def errors_at(runs: pd.DataFrame, level: float) -> np.ndarray | None:
    """Each seed's error, for the best blend of two tolerances whose mean gap is at most `level`.

    `runs` are those of one method and student. None if no tolerance gets so low.
    """
    errors, gaps = (
        runs.pivot(index="tolerance", columns="seed", values=v) for v in ("error", "gap")
    )
    points = list(zip(gaps.mean(axis=1, skipna=False), errors.to_numpy(), strict=True))
    blends = [
        tight + (loose - tight) * ((level - low) / (high - low) if high > level + 1e-12 else 0)
        for (low, tight), (high, loose) in product(points, repeat=2)
        if low <= level + 1e-12
    ]
    return min(blends, key=np.mean) if blends else None


def compare(runs: pd.DataFrame, floor: float, test_share: float) -> pd.DataFrame:
    """Ours against the best peer, for each student and level of the gap."""
    seeds = runs.groupby(POINT, dropna=False)["seed"].nunique()
    for student, method, tolerance in seeds.index[seeds < runs["seed"].nunique()]:
        raise InputError(
            f"{method} with the student {student} lacks some seeds at tolerance {tolerance:g}. "
            "Give every seed the same tolerances, or none."
        )
    lines = []
    for student, of_student in runs.groupby("student", sort=False):
        if OURS in set(of_student["method"]):
            rivals = _on_equal_terms(of_student)
            lines += [
                {"student": student, **_at(rivals, at, test_share)} for at in _levels(rivals, floor)
            ]
    return pd.DataFrame(lines)


def _on_equal_terms(runs: pd.DataFrame) -> pd.DataFrame:
    """Ours, and the peers that need the group no more than ours does."""
    needs = runs["needs_group"].eq(True).fillna(False).groupby(runs["method"]).any()
    return runs[runs["method"].isin(needs.index[needs <= needs[OURS]]) & (runs["method"] != PLAIN)]


def _levels(runs: pd.DataFrame, floor: float) -> list[float]:
    """Multiples of the floor, and the least gap that both sides reach. No two print alike."""
    gaps = runs.groupby(["method", "tolerance"], dropna=False)["gap"].mean()
    shared = gaps.groupby(gaps.index.get_level_values("method") == OURS).min().max()
    levels = sorted([times * floor for times in LEVELS] + [max(floor, shared)])
    return list({round(level, 3): level for level in levels}.values())


def _at(runs: pd.DataFrame, level: float, test_share: float) -> dict[str, Any]:
    reached = {
        str(method): errors
        for method, of_method in runs.groupby("method")
        if (errors := errors_at(of_method, level)) is not None
    }
    ours = reached.pop(OURS, None)
    peer = min(reached, key=lambda method: reached[method].mean(), default=None)
    change = Estimate(np.nan, np.nan, np.nan)
    if ours is None or peer is None:
        verdict = "only ours" if ours is not None else "only the peer" if peer else "none"
        verdict += " gets there"
    else:
        change = mean_over_splits(ours - reached[peer], test_share)
        verdict = "win" if change.high < 0 else "lose" if change.low > 0 else "tie"
    return {
        "gap": level,
        "peer": peer,
        "error": np.nan if ours is None else ours.mean(),
        "peer_error": np.nan if peer is None else reached[peer].mean(),
        **dict(zip(["difference", "low", "high"], change, strict=True)),
        "verdict": verdict,
    }


def verdict_table(compared: pd.DataFrame, about: About) -> Captioned:
    def percent(error: float) -> str:
        return "out of reach" if np.isnan(error) else f"{100 * error:.2f}"

    lines = [
        {
            "Student": student_title(row["student"]),
            "Gap": number(row["gap"], 3),
            f"{about.title_of(OURS)}: error %": percent(row["error"]),
            "Best peer": about.title_of(row["peer"]) if pd.notna(row["peer"]) else "",
            "Its error %": percent(row["peer_error"]),
            "Verdict": row["verdict"]
            + f" ({plus_minus(100 * row['difference'], 100 * row['high'], 2, '+')})"
            * bool(np.isfinite(row["difference"])),
        }
        for row in compared.to_dict("records")
    ]
    caption = (
        f"{about.label}. Test {about.error_name} at equal mean gap, from the noise floor to "
        f"{LEVELS[-1]} times that, and at the least gap that both sides reach. Each method is "
        "read off the lower hull of its own test points, which flatters all a little. In "
        "brackets: ours minus the best peer's on the same splits, ± 95 % interval. A tie is an "
        "interval that holds zero. "
        "Where the group is hidden, a peer that needs it to predict is not counted."
    )
    return Captioned(pd.DataFrame(lines), caption)


def points_table(runs: pd.DataFrame, about: About) -> Captioned:
    def said(flags: pd.Series) -> str:
        return "not known" if flags.isna().all() else "yes" if flags.any() else "no"

    lines = [
        {
            "Student": student_title(str(student)),
            "Method": about.title_of(str(method)),
            "Tolerance": f"{tolerance:g}".replace("nan", ""),
            "Error %": number(100 * seeds["error"].mean(skipna=False), 2),
            "Gap": number(seeds["gap"].mean(skipna=False), 3),
            "At random": said(seeds["random"]),
            "Needs the group": said(seeds["needs_group"]),
        }
        for student, of_student in runs.groupby("student", sort=False)
        for (method, tolerance), seeds in of_student.groupby(POINT[1:], dropna=False, sort=False)
    ]
    caption = (
        f"{about.label}. Test rows, mean of {runs['seed'].nunique()} splits. A tolerance is in its "
        "method's own units. The last two columns are about making a prediction."
    )
    return Captioned(pd.DataFrame(lines), caption)


def figure(runs: pd.DataFrame, floor: float, about: About) -> Figure:
    students, styles = runs.groupby("student", sort=False), marks(runs["method"])
    drawing = Figure(figsize=(1 + 3 * students.ngroups, 4.6))
    handles: dict[str, Line2D] = {}
    panels = drawing.subplots(1, students.ngroups, squeeze=False)[0]
    for axes, (student, of_student) in zip(panels, students, strict=True):
        shade = axes.axvspan(0, floor, color="0.9", zorder=0)
        for method, points in of_student.groupby("method", sort=False):
            means = points.groupby("tolerance", dropna=False)[["gap", "error"]].mean(skipna=False)
            colour, marker = styles[str(method)]
            (line,) = axes.plot(
                means["gap"],
                100 * means["error"],
                linestyle="--"
                if points["random"].isna().all()
                else ":"
                if points["random"].any()
                else "-",
                marker=marker,
                color=colour,
                markerfacecolor=colour if points["needs_group"].any() else "white",
                zorder=3 if method == OURS else 2,
            )
            handles.setdefault(about.title_of(str(method)), line)
        axes.set(xlabel="Gap between groups", title=student_title(str(student)))
        axes.set_xlim(left=0)
        axes.locator_params(axis="x", nbins=5)
    panels[0].set_ylabel(f"Test {about.error_name} (%)")
    unknown = "; dashed: not known" * bool(runs["random"].isna().any())
    drawing.legend(
        [*handles.values(), shade],
        [*handles, "Below the noise floor"],
        loc="outside lower center",
        ncols=min(students.ngroups, 3),
        title=f"Dotted: predicts at random{unknown}. Filled: needs the group to predict.",
    )
    drawing.suptitle(f"{about.label}: mean over the splits")
    return drawing
