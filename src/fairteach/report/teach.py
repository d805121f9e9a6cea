"""The report of `fairteach teach`.

To add a section, write a function from an `Assessment` to a `Section` where it is to appear, and
mark it with `@section`. Give it `detail=True` to keep it out of the terminal.
"""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version

from fairteach.fit.assessment import Assessment
from fairteach.report import teach_flips
from fairteach.report import teach_sentences as sentences
from fairteach.report import teach_tables as tables
from fairteach.report.blocks import Block, Bullets, Headline, Note, Paragraph, Picture, Span
from fairteach.report.render import Report, Section
from fairteach.report.teach_json import report_json
from fairteach.report.text import printable_lines

SectionMaker = Callable[[Assessment], Section]
SECTIONS: list[SectionMaker] = []


def teach_report(assessment: Assessment) -> Report:
    """Make the report on a taught model: report.html, report.json and the terminal's text."""
    return Report(
        f"A model taught on {assessment.setup.file_name}",
        [make(assessment) for make in SECTIONS],
        report_json(assessment),
    )


def teach_summary(assessment: Assessment) -> str:
    """Give the verdict, the figures behind it and the warnings, for a result at a prompt."""
    lines = [
        str(assessment.verdict),
        f"Before: {assessment.before}",
        f"After:  {assessment.after}",
        *_flip_limit(assessment),
        *sentences.objective(assessment),
        *sentences.advice(assessment),
        *[f"Warning: {warning}" for warning in sentences.warnings(assessment)],
    ]
    return printable_lines(lines)


def section(make: SectionMaker) -> SectionMaker:
    """Add a section to the report, after those above it in this file."""
    SECTIONS.append(make)
    return make


@section
def introduction(assessment: Assessment) -> Section:
    """Say what the model predicts, what it was asked for, and which rows judged it."""
    setup = assessment.setup
    comparison = assessment.comparison
    sees = "sees" if setup.sees_group else "never sees"
    groups = " and ".join(f"`{column}`" for column in setup.group_columns)
    text = (
        f"The model ({setup.student}) predicts `{setup.label}`, and {sees} the group, given by "
        f"{groups}. {sentences.goal(comparison.terms)} To flag a row is to predict label 1. "
        f"{sentences.split(setup, comparison.n_rows)}"
    )
    return Section("", [Paragraph(text)], only="page")


@section
def conclusions(assessment: Assessment) -> Section:
    """Give the verdict, what lies behind it, and the warnings."""
    comparison = assessment.comparison
    verdict = Headline(str(assessment.verdict))
    if assessment.verdict.outcome != "cannot_tell":
        verdict = Headline(verdict.text, "good" if assessment.verdict.met else "bad")
    blocks: list[Block] = [
        verdict,
        *map(Headline, sentences.advice(assessment)),
        *map(Paragraph, sentences.limits(comparison, assessment.setup.n_unjudged)),
        Bullets([*sentences.conclusions(comparison), *_flip_limit(assessment)]),
        *map(Note, sentences.warnings(assessment)),
        *map(Paragraph, sentences.objective(assessment)),
        Paragraph(sentences.favourable(assessment.setup, comparison.terms)),
    ]
    return Section("Conclusions", blocks, only="page")


def _flip_limit(assessment: Assessment) -> list[str]:
    return teach_flips.findings(assessment) if assessment.verdict.flips else []


@section
def before_and_after(assessment: Assessment) -> Section:
    """Set the taught model beside the one before."""
    setup = assessment.setup
    text = sentences.model_before(setup)
    if setup.split_by:
        text += (
            f" No `{setup.split_by}` is on both sides of a split, but the intervals take the rows "
            "as independent, so they are too narrow if such rows are much alike."
        )
    table = tables.models(assessment.comparison, setup.before_is_yours)
    return Section("Before and after", [Paragraph(text), table], only="page")


@section
def other_tolerances(assessment: Assessment) -> Section:
    """Show the error against the gap at other tolerances."""
    picture = Picture(
        partial(tables.curve_figure, assessment),
        "Error against gap at each tolerance, with the chosen model and the one before",
    )
    text = Paragraph(
        "The held-out rows chose nothing: each point was taught on training rows, and the chosen "
        "one has the tolerance that you gave. If you pick another tolerance from this curve, these "
        "rows have helped to choose it, so confirm it on new ones. The bars are 95 % intervals, "
        "and `curve.csv` has the points."
    )
    return Section("What another tolerance would cost", [picture, text], detail=True)


@section
def who_gained(assessment: Assessment) -> Section:
    """Show how each group's rates changed."""
    blocks: list[Block] = [
        Bullets(sentences.who_gained(assessment.comparison)),
        *map(Paragraph, sentences.withheld(assessment.withheld)),
        Paragraph(
            "A gain here is a right answer where there was a wrong one. A change is within chance "
            "unless McNemar's test finds it at 5 %, allowing for the number of groups and rates."
        ),
        Picture(
            partial(tables.rates_figure, assessment),
            "Each constrained group's rates before and after teaching",
        ),
        tables.rates(assessment.comparison),
    ]
    return Section("Who gained and who lost", blocks, detail=True)


@section
def against_reference(assessment: Assessment) -> Section:
    """Set each group against the reference."""
    comparison = assessment.comparison
    title = f"Each group against `{comparison.reference}`"
    return Section(title, [tables.ratios(comparison)], detail=True)


@section
def calibration(assessment: Assessment) -> Section:
    """Show how well the probability matches each group's labels."""
    blocks: list[Block] = [
        Paragraph(
            "`score` makes the decision: above 0.5 is flagged. It is no probability. `probability` "
            "is that score calibrated on the training rows, in the same way for every group. Where "
            "the groups' shares of label 1 differ, equal error rates and calibration in each group "
            "are at odds."
        ),
        Picture(
            partial(tables.calibration_figure, assessment),
            "Each constrained group's share of label 1 against the probability",
        ),
        tables.calibration(assessment.calibration),
    ]
    return Section("The score and the probability", blocks, detail=True)


@section
def other_cut_offs(assessment: Assessment) -> Section:
    """Show the gap at other cut-offs."""
    text = Paragraph(
        "The tolerance was taught at the cut-off 0.5, and nothing holds it at another."
    )
    table = tables.cut_offs(assessment.cut_offs, assessment.comparison.terms)
    return Section("The gap at other cut-offs", [text, table], detail=True)


@section
def reliance(assessment: Assessment) -> Section:
    """Show the columns that the model relies on, unless they were embedded."""
    blocks = [tables.reliance(assessment.reliance)] if assessment.reliance else []
    return Section("What the model relies on", blocks, detail=True)


@section
def flip_test(assessment: Assessment) -> Section:
    """Say how many decisions would change in another group."""
    blocks = teach_flips.details(assessment)
    return Section("Would the decision change in another group?", blocks, detail=True)


@section
def teaching(assessment: Assessment) -> Section:
    """Say how the model was taught, and show some rows if the user asked for them."""
    weights = (
        "`--rows` writes the training rows with weights, as `taught.csv`. "
        + assessment.weights.meaning
    )
    blocks = [*_teacher(assessment), Paragraph(weights), _examples(assessment)]
    return Section("How the model was taught", blocks, detail=True)


def _teacher(assessment: Assessment) -> list[Block]:
    if assessment.mix is None:
        start = "your score" if assessment.setup.score else "the plain model"
        text = (
            f"The teacher was `direct`. It starts from {start}, and searches the training rows for "
            "the rule that errs least within the limits. It leaves a margin for chance, and does "
            "not chase differences that a small group's noise could explain. "
        )
        if not assessment.verdict.flips:
            return [Paragraph(text + "It used no generator and no counterfactuals.")]
        text += "For the flip limit, it paired each row with its counterfactuals from a generator."
        if assessment.setup.sees_group:
            text += " The rule reads the group openly, and may weigh a column differently in each."
        return [Paragraph(text)]
    mix = Paragraph(
        [
            "The teacher was `mix`. A generator made a ",
            Span("counterfactual", "italic"),
            " of each training row of a constrained group for each other such group: a row that is "
            "like it, and typical of that group. A search then chose how much each kind of row "
            "counts. Counterfactuals are statistical matches, and say nothing certain about any "
            "one person.",
        ]
    )
    return [mix, tables.mix(assessment.mix)]


def _examples(assessment: Assessment) -> Block:
    if assessment.setup.has_images:
        return Paragraph("This report shows no image.")
    if assessment.reliance is None:  # texts were embedded
        return Paragraph("This report shows no row of the file.")
    if assessment.examples is None:
        return Paragraph("This report shows no row of the file. `--examples` adds a few.")
    if assessment.mix is None:
        return tables.changed_rows(assessment.examples, assessment.reliance)
    return tables.counterfactuals(assessment.examples)


@section
def reading(assessment: Assessment) -> Section:
    """Say how each column was read, and what it takes to make this report again."""
    setup = assessment.setup
    provenance = f"fairteach {version('fairteach')}, seed {setup.seed}."
    if setup.sha256:
        provenance += f" SHA-256 of the file: `{setup.sha256}`."
    blocks: list[Block] = [
        tables.columns(setup.columns, setup.reading_notes),
        Paragraph(provenance),
    ]
    return Section("How the file was read", blocks, detail=True)


@section
def terminal_columns(assessment: Assessment) -> Section:
    """Print how the file was read."""
    setup = assessment.setup
    table = tables.columns(setup.columns_with_examples, setup.reading_notes)
    blocks: list[Block] = [table, *map(Note, setup.reading_notes)]
    return Section("Columns", blocks, only="terminal")


@section
def terminal_summary(assessment: Assessment) -> Section:
    """Print the main findings. The verdict is last, where the eye lands."""
    setup = assessment.setup
    comparison = assessment.comparison
    lines = [
        sentences.favourable(setup, comparison.terms),
        *sentences.objective(assessment),
        *sentences.who_gained(comparison),
        *sentences.withheld(assessment.withheld),
        *sentences.conclusions(comparison),
        *teach_flips.findings(assessment),
        *sentences.limits(comparison, setup.n_unjudged),
    ]
    if setup.folds:
        lines.append(sentences.split(setup, comparison.n_rows))
    lines += [str(assessment.verdict), *sentences.advice(assessment)]
    blocks: list[Block] = [
        tables.models(comparison, setup.before_is_yours),
        *[Note(f"Warning: {warning}") for warning in sentences.warnings(assessment)],
        Bullets(lines),
    ]
    return Section("Held-out rows", blocks, only="terminal")
