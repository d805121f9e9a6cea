"""The tables in the report of `fairteach teach`."""

from collections.abc import Mapping, Sequence
from itertools import product

import pandas as pd

from fairteach.fit.assessment import Reliance
from fairteach.fit.diagnostics import CutOff, GroupCalibration
from fairteach.fit.drift import Drift
from fairteach.fit.evidence import BeforeAndAfter
from fairteach.fit.performance import Performance
from fairteach.fit.terms import Terms
from fairteach.fit.verdict import as_bound
from fairteach.metrics.criteria import LABELS_BEHIND, MEANS, RATES, difference_in, figure_name
from fairteach.metrics.gaps import FOUR_FIFTHS
from fairteach.metrics.intervals import Interval
from fairteach.report.blocks import TextTable
from fairteach.report.text import in_units, number

EXAMPLE_COLUMNS = 7
RELIED_ON_COLUMNS = 10
RATE_TITLES = {name: RATES[name].words.capitalize() for name in LABELS_BEHIND}


def error_title(measure: str) -> str:
    """Give the heading of a kind of error, in per cent."""
    return f"{measure.replace('_', ' ').capitalize()} %"


def _in_percent(share: Interval) -> str:
    return f"{share.scaled(100):.1f}"


def _without_empty_notes(frame: pd.DataFrame) -> pd.DataFrame:
    return frame if frame["Note"].any() else frame.drop(columns="Note")


def brief(comparison: BeforeAndAfter, before_is_yours: bool) -> TextTable:
    """Tabulate the error that was kept low, and the gap, before and after."""
    terms = comparison.terms
    before_title = "Before (yours)" if before_is_yours else "Before"
    rows = [
        [title, _in_percent(model.errors[terms.measure]), str(as_bound(model.gap))]
        for title, model in [(before_title, comparison.before), ("After", comparison.after)]
    ]
    return TextTable(pd.DataFrame(rows, columns=["", error_title(terms.measure), "Gap"]))


def periods(drift: Drift) -> TextTable:
    """Tabulate the gap in each period."""
    rows = [[each.start, f"{each.n_rows:,}", str(as_bound(each.gap))] for each in drift.periods]
    caption = f"The taught model on held-out rows, by `{drift.column}`."
    return TextTable(pd.DataFrame(rows, columns=["From", "Rows", "Gap"]), caption)


def models(comparison: BeforeAndAfter, before_is_yours: bool = False) -> TextTable:
    """Tabulate the errors and the gap of the model before, the taught one and a constant one."""
    before_title = "Before (yours)" if before_is_yours else "Before"
    changes = {
        error_title(name): f"{change.scaled(100):+z.1f}"
        for name, change in comparison.change.items()
    }
    rows = [
        _model_row(before_title, comparison.before, _marks(comparison.before)),
        _model_row("After", comparison.after, _marks(comparison.after) + _misses(comparison)),
        {"Model": "Change", **changes},
        _model_row("Constant", comparison.constant, marks=[], intervals=False),
    ]
    frame = _without_empty_notes(pd.DataFrame(rows).fillna(""))
    if not comparison.terms.is_binary:
        frame = frame.drop(columns="Flagged %")
    return TextTable(frame, _models_caption(comparison))


def _model_row(
    title: str, model: Performance, marks: list[str], intervals: bool = True
) -> dict[str, str]:
    def shown(figure: Interval) -> Interval:
        return figure if intervals else Interval(figure.value)

    floor = f"{model.noise_floor:.3f} ({model.noise_floor_95:.3f})"
    return {
        "Model": title,
        **{error_title(name): _in_percent(shown(error)) for name, error in model.errors.items()},
        "Flagged %": f"{100 * model.flagged.value:.1f}",
        "Gap": str(shown(as_bound(model.gap))),
        "Noise floor": floor if model.gap.defined else "",
        "Note": "; ".join(marks),
    }


def _marks(model: Performance) -> list[str]:
    return ["nearly constant"] if model.nearly_constant else []


def _misses(comparison: BeforeAndAfter) -> list[str]:
    check = comparison.verdict.gap
    if check.outcome == "not_met":
        return ["missed the tolerance"]
    if check.measured.value > check.limit:
        return ["missed the tolerance, perhaps by chance"]
    return []


def _models_caption(comparison: BeforeAndAfter) -> str:
    terms = comparison.terms
    gap = terms.criterion.gap_in_words
    if terms.criterion.depends_on_favourable and not terms.favourable:
        gap = f"{difference_in(terms.compared)}, as `{terms.label_words[0]}` is favourable"
    error = "Balanced error is the mean of the errors on the two labels."
    if terms.is_binary:
        guess = f"`{terms.label_words[int(comparison.constant_prediction)]}`, the better guess"
    elif terms.kind.classes:
        gap += " of any class"
        error = "Balanced error is the mean of the errors on each class."
        guess = f"`{terms.kind.classes[int(comparison.constant_prediction)]}`, the commonest"
    else:
        gap = "the Kolmogorov distance between two groups' predictions"
        error = "The unexplained variance is the squared error over the label's variance: 1 - R²."
        guess = "the mean"
    caption = (
        f"Held-out rows, with 95 % intervals. The gap is {gap}, and its upper end is the "
        f"one-sided 95 % bound of the verdict. {error} The noise floor is the mean (and 95th "
        "percentile) of the gap that a perfectly fair model shows by chance. The constant model "
        f"always predicts {guess} in training."
    )
    if terms.goal.cost_ratio:
        caption += (
            f" In the weighted error, a row with `{terms.label_words[1]}` counts "
            f"{terms.goal.cost_ratio:g} times."
        )
    if comparison.verdict.rows_left_out:
        caption += " Errors count every row, and gaps only the constrained groups."
    return caption


def rates(comparison: BeforeAndAfter) -> TextTable:
    """Tabulate each group's rates, before and after."""
    negative, positive = comparison.terms.label_words
    check = comparison.verdict.gap
    rows = []
    for name, group in comparison.by_group.items():
        title = name
        if not group.constrained:
            title += " (not constrained)"
        elif name in check.not_shown and check.outcome != "met":
            title += " (few rows)"
        for when, model in [("Before", comparison.before), ("After", comparison.after)]:
            row = {
                "Group": title,
                "Rows": f"{group.count:,}",
                f"With {positive}": f"{group.positives:,}",
                "Model": when,
            }
            for rate, share in model.rates[name].items():
                row[f"{RATE_TITLES[rate]} %"] = _in_percent(share)
            rows.append(row)
    caption = (
        "Held-out rows, with 95 % intervals. The true positive rate is the share of rows with "
        f"`{positive}` that are flagged, the false positive rate the share of those with "
        f"`{negative}`, and the positive rate the share of all."
    )
    return TextTable(pd.DataFrame(rows), caption)


def by_outcome(comparison: BeforeAndAfter) -> TextTable:
    """Tabulate each group's rates in each of many classes, or the means of a number."""
    classes = comparison.terms.kind.outcome_names if comparison.terms.kind.classes else [""]
    models = {"Before": comparison.before, "After": comparison.after}
    rows = []
    for outcome, (name, group), when in product(classes, comparison.by_group.items(), models):
        figures = models[when].rates[name]
        row = {"Class": outcome} if outcome else {}
        row["Group"] = name if group.constrained else f"{name} (not constrained)"
        row |= {"Rows": f"{group.count:,}", "Model": when}
        for rate in LABELS_BEHIND if outcome else MEANS:
            figure = figures[figure_name(rate, outcome)]
            title = RATES[rate].words.capitalize()
            row |= {f"{title} %": _in_percent(figure)} if outcome else {title: in_units(figure)}
        rows.append(row)
    meaning = (
        "Each class is against the rest." if classes[0] else "An error is prediction minus label."
    )
    return TextTable(pd.DataFrame(rows), f"Held-out rows, with 95 % intervals. {meaning}")


def ratios(comparison: BeforeAndAfter) -> TextTable:
    """Tabulate each group's share of favourable predictions over that of the reference."""
    words = comparison.terms.label_words
    among = {"positive_rate": "All rows", "tpr": f"With {words[1]}", "fpr": f"With {words[0]}"}
    rows = []
    for name, by_rate in comparison.ratios.items():
        before = [by_rate[rate].before for rate in among]
        after = [by_rate[rate].after for rate in among]
        for when, figures in [("Before", before), ("After", after)]:
            cells = [f"{ratio:.2f}" for ratio in figures]
            rows.append([name, when, *cells, _four_fifths_note(figures[0])])
    caption = (
        f"How often a group is predicted `{words[comparison.terms.favourable]}`, over "
        f"how often `{comparison.reference}` is, with 95 % intervals. --reference chooses that "
        "group. The four-fifths rule is on all rows, and against the most favoured group."
    )
    frame = pd.DataFrame(rows, columns=["Group", "Model", *among.values(), "Note"])
    return TextTable(_without_empty_notes(frame), caption)


def _four_fifths_note(ratio: Interval) -> str:
    if ratio.bounded and ratio.high < FOUR_FIFTHS:
        return "under four fifths"
    return "under four fifths, perhaps by chance" if ratio.value < FOUR_FIFTHS else ""


def calibration(groups: Mapping[str, GroupCalibration], terms: Terms) -> TextTable:
    """Tabulate how well each group's probabilities match its labels."""
    rows = [
        {
            "Group": name,
            "AUC of the score": str(group.auc),
            "Mean probability %": f"{100 * group.stated:.1f}",
            f"With {terms.label_words[1]} %": _in_percent(group.observed),
            "Calibration error": f"{100 * group.calibration_error:.1f}",
            "The same among the flagged %": _in_percent(group.precision),
        }
        for name, group in groups.items()
    ]
    caption = (
        "The taught model on held-out rows, with 95 % intervals. The calibration error is the mean "
        "distance of a group's points from the diagonal, in points. Chance alone adds a few."
    )
    return TextTable(pd.DataFrame(rows), caption)


def cut_offs(tried: Sequence[CutOff], terms: Terms) -> TextTable:
    """Tabulate the error and the gap at each cut-off."""
    rows = [
        {
            "Score above": "0.5 (ours)" if each.taught else f"{each.cut_off:.3g}",
            "Flagged %": f"{100 * each.flag_rate:.1f}",
            error_title(terms.measure): number(100 * each.error, 1),
            "Gap": str(as_bound(each.gap)),
            "Note": "surely above the tolerance" if each.not_met else "",
        }
        for each in tried
    ]
    caption = "The same score at other cut-offs, on held-out rows."
    return TextTable(_without_empty_notes(pd.DataFrame(rows)), caption)


def reliance(importance: Reliance, min_change: float) -> TextTable:
    """Tabulate the columns that the model relies on most."""
    rows = [(name, f"{100 * share:.1f}") for name, share in importance.changed.items()]
    caption = (
        f"The share of the stored model's predictions on {importance.rows:,} rows that change when "
        "one column is shuffled. A column may stand in for the group without that showing here."
    )
    if min_change:
        caption += f" A change is a move of over {min_change:g}."
    if len(rows) > RELIED_ON_COLUMNS:
        caption += f" report.json has the other {len(rows) - RELIED_ON_COLUMNS} columns."
    frame = pd.DataFrame(rows[:RELIED_ON_COLUMNS], columns=["Column", "Predictions changed %"])
    return TextTable(frame, caption)


def columns(descriptions: Mapping[str, str], notes: list[str]) -> TextTable:
    """Tabulate how each column was read."""
    frame = pd.DataFrame(list(descriptions.items()), columns=["Column", "Read as"])
    return TextTable(frame, " ".join(notes))


def mix(weights: pd.DataFrame) -> TextTable:
    """Tabulate the `weight` and the `swapped` share of each group and label."""
    frame = pd.DataFrame(
        {
            "Weight of a row": weights["weight"].map("{:.2f}".format),
            "Of that, on counterfactuals": weights["swapped"].map("{:.0%}".format),
        }
    )
    return TextTable(frame.rename_axis(["Group", "Label"]).reset_index(), "The mix.")


def counterfactuals(versions: pd.DataFrame) -> TextTable:
    """Show rows with their counterfactuals: of a wide table, the columns that change most often."""
    changes = versions.groupby(level=0).nunique().sum().sort_values(ascending=False, kind="stable")
    kept = versions.loc[:, versions.columns.isin(changes.index[:EXAMPLE_COLUMNS])]
    caption = (
        "Real rows of the file: the first training rows of each constrained group, as the model "
        "sees them, each with its counterfactuals."
    )
    if kept.shape != versions.shape:
        caption += f" Of {versions.shape[1]} columns, the {EXAMPLE_COLUMNS} that change most here."
    return TextTable(kept.reset_index(allow_duplicates=True), caption)


def changed_rows(rows: pd.DataFrame, importance: Reliance) -> TextTable:
    """Show rows with their predictions: of a wide table, the columns that are relied on most."""
    relied_on = [name for name in importance.changed if name in rows][:EXAMPLE_COLUMNS]
    caption = (
        "Real rows of the file: in each group, the first held-out rows whose prediction teaching "
        "changed, or else the first ones, with the columns that the model relies on most."
    )
    return TextTable(rows[relied_on].reset_index(allow_duplicates=True), caption)
