"""The answer of `fairteach teach` in few words: what it found, and what needs action."""

from fairteach.fit.assessment import Assessment, TeachingSetup
from fairteach.fit.cautions import MISSED
from fairteach.fit.drift import Drift
from fairteach.fit.evidence import BeforeAndAfter
from fairteach.fit.terms import Terms
from fairteach.fit.verdict import Check, GapCheck
from fairteach.report import teach_flips
from fairteach.report import teach_sentences as sentences
from fairteach.report.teach_sentences import error_name, named, rows_behind
from fairteach.report.text import percent

MOST_DOUBTS = 3
OUTCOMES = {"met": "met", "not_met": "not met", "cannot_tell": "not demonstrated"}


def meaning_of_gap(terms: Terms) -> str:
    """Define the gap in the label's own words."""
    if terms.kind.task == "regression":
        return "the largest difference between groups in the share that is predicted above a value"
    if terms.kind.task == "multiclass":
        among = {1: ", among the rows that have it", 2: ", among rows with it, or without it"}
        rows = "" if terms.compared == ["positive_rate"] else among[len(terms.compared)]
        return f"the largest difference between groups in how often a class is predicted{rows}"
    rows = ", among rows with the same outcome"
    if len(terms.compared) == 1:
        rows = f", among the {rows_behind(terms.compared[0], terms)}"
    if terms.compared == ["positive_rate"]:
        rows = ""
    predicted = terms.label_words[terms.favourable]
    return f"the largest difference between groups in how often `{predicted}` is predicted{rows}"


def gaps(comparison: BeforeAndAfter) -> str:
    """Give the gap before and after, and say what it is."""
    before = comparison.before.gap
    after = comparison.after.gap
    meaning = meaning_of_gap(comparison.terms)
    if not after.defined:
        return f"Undefined. It is {meaning}."
    return f"{before.value:.3f} before teaching, and {after.value:.3f} after. It is {meaning}."


def cost(comparison: BeforeAndAfter) -> str:
    """Give the error before and after."""
    measure = comparison.terms.measure
    name = error_name(comparison.terms)
    before = comparison.before.errors[measure]
    after = comparison.after.errors[measure]
    if not after.defined:
        return f"The {name} is undefined, as all held-out rows have one label."
    change = comparison.change[measure].scaled(100)
    return (
        f"The {name} goes from {percent(before.value)} to {percent(after.value)}, a change of "
        f"{change:+z.1f} points."
    )


def use_of_group(setup: TeachingSetup) -> str:
    """Say whether the model sees the group."""
    sees = "sees" if setup.sees_group else "never sees"
    return f"The model {sees} the group ({named(setup.group_columns)})."


def evidence(setup: TeachingSetup, n_held_out: int) -> list[str]:
    """Say which rows judged the model, and which of them count as one."""
    ways = {
        "quarter": f"{n_held_out:,} held-out rows",
        "folds": f"all {n_held_out:,} rows, by cross-fitting in {setup.folds} folds",
        "time": f"the latest {n_held_out:,} rows by `{setup.time}`",
        "test": f"{n_held_out:,} rows of {setup.test}",
    }
    lines = [f"It was judged on {ways[setup.held_out]}."]
    if setup.n_units is None:
        return lines
    if setup.identifiers:
        repeated = f"Rows with the same {named(setup.identifiers)}"
    elif setup.has_images:
        repeated = "Identical images"
    elif len(setup.copied) == 2:
        repeated = f"Rows that repeat {named(setup.copied)} together"
    else:
        repeated = "Copies of a row"
    return [*lines, f"{repeated} count as one, and were held out together."]


def advice(assessment: Assessment) -> list[str]:
    """Give a sentence if the user's own model is as good a choice, and otherwise none."""
    if assessment.keep_yours is None:
        return []
    comparison = assessment.comparison
    why = "It is shown to keep every limit, and the taught one is no better"
    if assessment.keep_yours == "no_gain":
        why = "Neither model is shown to keep the limits, and the taught one is no better"
    change = comparison.change[comparison.terms.measure].scaled(100)
    name = error_name(comparison.terms)
    return [f"Advice: keep yours. {why}: its {name} differs by {change:+z.1f} points."]


def limits(comparison: BeforeAndAfter, n_unjudged: int = 0) -> list[str]:
    """Say what would settle the tolerance, and what is known of each other limit.

    `n_unjudged` is the number of rows that only trained, and that folds would judge on too.
    """
    verdict = comparison.verdict
    lines = [_drift(verdict.drift)] if verdict.drift else []
    if remedy := _remedy(verdict.gap, comparison, n_unjudged):
        lines.append(remedy)
    if verdict.ratio:
        lines.append(_ratio(verdict.ratio, comparison.terms))
    if verdict.budget:
        lines.append(_budget(verdict.budget, comparison.terms))
    return lines


def _drift(drift: Drift) -> str:
    first = drift.periods[0]
    latest = drift.periods[-1]
    return (
        f"The gap is {first.gap.value:.3f} in the earliest rows, and {latest.gap.value:.3f} in the "
        f"latest, from {latest.start}. Teach on recent rows, and judge on later ones with --time."
        if first.gap.defined and latest.gap.defined
        else "Teach on recent rows, and judge on later ones with --time."
    )


def _remedy(check: GapCheck, comparison: BeforeAndAfter, n_unjudged: int) -> str:
    clauses = []
    if check.shortage:
        group, rate, n_rows = check.shortage
        rows = rows_behind(rate, comparison.terms)
        clauses.append(f"`{group}` has too few {rows} ({n_rows:,}) to show {check.limit:g}.")
    if check.reachable:
        clauses.append(f"These rows can show a tolerance of {check.reachable:g}.")
    if check.supposing and n_unjudged:
        clauses.append(f"--folds 5 would judge on all {n_unjudged + comparison.n_rows:,} rows.")
    elif check.rows_to_settle:
        clauses.append(
            f"About {check.rows_to_settle:,} held-out rows would settle {check.limit:g}."
        )
    return " ".join(clauses)


def _ratio(check: Check, terms: Terms) -> str:
    if not check.measured.defined:
        return "The ratio is undefined: a group has no held-out row, or nobody is favoured."
    return (
        f"The least favoured group is predicted `{terms.label_words[terms.favourable]}` "
        f"{check.measured:.2f} times as often as the most favoured, against the {check.limit:g} "
        f"asked for: {OUTCOMES[check.outcome]}.{_rows_needed(check)}"
    )


def _budget(check: Check, terms: Terms) -> str:
    distances = {
        "met": "within a point of",
        "not_met": "over a point from",
        "cannot_tell": "not demonstrably within a point of",
    }
    digits = 2 if check.outcome == "cannot_tell" else 1  # or rounding might hide the cause
    share = f"{check.measured.scaled(100):.{digits}f}"
    return (
        f"`{terms.label_words[1]}` is predicted for {share} % of rows, "
        f"{distances[check.outcome]} the {100 * check.limit:g} % asked for.{_rows_needed(check)}"
    )


def _rows_needed(check: Check) -> str:
    if check.rows_to_settle is None:
        return ""
    return f" About {check.rows_to_settle:,} held-out rows would settle it."


def choices(assessment: Assessment) -> list[str]:
    """Name what was chosen for the user, where the result turns on it."""
    setup = assessment.setup
    terms = assessment.comparison.terms
    if not terms.is_binary:
        return [sentences.what_it_predicts(setup, terms)]
    lines = sentences.objective(assessment) if terms.goal.objective != "error" else []
    if setup.favourable_assumed and terms.criterion.depends_on_favourable:
        lines.append(sentences.favourable(setup, terms))
    return lines


def warnings(assessment: Assessment) -> list[str]:
    """Give the warnings that need action. The verdict already says if a limit is missed."""
    of_fit = [warning for warning in assessment.warnings if MISSED not in warning]
    return [*of_fit, *teach_flips.warnings(assessment)]


def reading(setup: TeachingSetup) -> list[str]:
    """Give what the reader left out or was unsure of. It quotes cells, so no page may have it."""
    doubts = setup.doubts[:MOST_DOUBTS]
    if n_more := len(setup.doubts) - len(doubts):
        doubts.append(f"--verbose has {n_more:,} more such remarks.")
    notes = [note for note in setup.reading_notes if not note.startswith("Read as utf-8")]
    return [*notes, *doubts]
