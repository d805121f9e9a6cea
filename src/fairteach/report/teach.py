"""The report of `fairteach teach`.

To add a section, write a function from an `Assessment` to a `Section` where it is to appear, and
mark it with `@section`. Give it `detail=True` to fold it away, and to print it only if verbose.
"""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version

from fairteach.fit.assessment import Assessment
from fairteach.fit.evidence import BeforeAndAfter
from fairteach.metrics.criteria import figure_name
from fairteach.report import teach_answer as answer
from fairteach.report import teach_figures as figures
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
        *answer.advice(assessment),
        *_limits(assessment),
        *answer.evidence(assessment.setup, assessment.comparison.n_rows),
        *answer.choices(assessment),
        *[f"Warning: {warning}" for warning in answer.warnings(assessment)],
    ]
    return printable_lines(lines)


def section(make: SectionMaker) -> SectionMaker:
    """Add a section to the report, after those above it in this file."""
    SECTIONS.append(make)
    return make


def binary_section(make: SectionMaker) -> SectionMaker:
    """Add a section that only a label of two classes has."""
    nothing = Section("", [])
    return section(lambda each: make(each) if each.comparison.terms.is_binary else nothing)


def _limits(assessment: Assessment) -> list[str]:
    lines = answer.limits(assessment.comparison, assessment.setup.n_unjudged)
    return [*lines, *teach_flips.summary(assessment)]


@section
def verdict(assessment: Assessment) -> Section:
    """Give the verdict, and what would settle it."""
    headline = Headline(str(assessment.verdict))
    if assessment.verdict.outcome != "cannot_tell":
        headline = Headline(headline.text, "good" if assessment.verdict.met else "bad")
    advice = map(Headline, answer.advice(assessment))
    return Section("", [headline, *advice, *map(Paragraph, _limits(assessment))])


def _pictured(comparison: BeforeAndAfter) -> dict[str, str]:
    """Choose and describe the figures to draw. Of many classes, it is where the gap was, and is."""
    terms = comparison.terms
    rates = sorted(terms.compared, reverse=True)
    if terms.kind.task == "regression":
        means = ("mean_prediction", "mean_absolute_error")
        return {rate: f"Each group's {rate.replace('_', ' ')}" for rate in means}
    if terms.kind.task == "multiclass":
        widest = filter(None, [comparison.before.widest, comparison.after.widest])
        commonest = terms.kind.outcome_names[int(comparison.constant_prediction)]
        rates = [each.rate for each in widest] or [figure_name("positive_rate", commonest)]
    elif terms.goal.min_ratio and "positive_rate" not in rates:
        rates = [*rates, "positive_rate"] if terms.goal.limits_gap else ["positive_rate"]
    return {
        rate: f"Each group's share of {sentences.rows_behind(rate, terms)} that is predicted "
        + sentences.predicted(rate, terms)
        for rate in rates
    }


@section
def first_screen(assessment: Assessment) -> Section:
    """Show each group before and after, the cost, and whether the model sees the group."""
    setup = assessment.setup
    comparison = assessment.comparison
    pictures = [
        Picture(
            partial(figures.rate, assessment, rate), f"{what}, before and after teaching", half=True
        )
        for rate, what in _pictured(comparison).items()
    ]
    use = answer.use_of_group(setup)
    if setup.sees_group:
        use += " Two people who differ only in it may get different decisions."
    facts = {
        "Gap": answer.gaps(comparison),
        "Cost": answer.cost(comparison),
        "Group": use,
        "Evidence": " ".join(answer.evidence(setup, comparison.n_rows)),
    }
    blocks: list[Block] = [
        *pictures,
        Bullets([[Span(f"{topic}: ", "bold"), fact] for topic, fact in facts.items()]),
        *map(Paragraph, answer.choices(assessment)),
        *map(Note, answer.warnings(assessment)),
    ]
    return Section("", blocks, only="page")


@section
def terminal_figures(assessment: Assessment) -> Section:
    """Print the error and the gap, before and after."""
    table = tables.brief(assessment.comparison, assessment.setup.before_is_yours)
    return Section("", [table], only="terminal")


@section
def terminal_notes(assessment: Assessment) -> Section:
    """Print what the figures are of, and what needs action."""
    setup = assessment.setup
    comparison = assessment.comparison
    lines = [
        f"The gap is {answer.meaning_of_gap(comparison.terms)}.",
        " ".join([answer.use_of_group(setup), *answer.evidence(setup, comparison.n_rows)]),
        *answer.choices(assessment),
        *answer.reading(setup),
        *[f"Warning: {warning}" for warning in answer.warnings(assessment)],
    ]
    return Section("", [Bullets(lines)], only="terminal")


@section
def goal(assessment: Assessment) -> Section:
    """Say what the model predicts, what it was asked for, and which rows judged it."""
    setup = assessment.setup
    comparison = assessment.comparison
    terms = comparison.terms
    paragraphs = [f"{sentences.what_it_predicts(setup, terms)} {sentences.goal(terms)}"]
    if terms.is_binary:
        chosen = [*sentences.objective(assessment), sentences.favourable(setup, terms)]
        paragraphs.append(" ".join(chosen))
    paragraphs.append(sentences.split(setup, comparison.n_rows))
    return Section("What was asked, and how it was judged", [*map(Paragraph, paragraphs)], True)


@section
def before_and_after(assessment: Assessment) -> Section:
    """Set the taught model beside the one before."""
    setup = assessment.setup
    comparison = assessment.comparison
    blocks: list[Block] = [
        Paragraph(sentences.model_before(setup, comparison.terms)),
        tables.models(comparison, setup.before_is_yours),
        Bullets([*sentences.gaps_and_cost(comparison), *sentences.ranking(comparison)]),
        *map(Paragraph, sentences.small_groups(assessment.verdict.gap)),
    ]
    return Section("Before and after", blocks, detail=True)


@section
def over_time(assessment: Assessment) -> Section:
    """Show the gap in each period, if it drifts."""
    drift = assessment.verdict.drift
    return Section("The gap over time", [tables.periods(drift)] if drift else [], detail=True)


@section
def other_tolerances(assessment: Assessment) -> Section:
    """Show the error against the gap at other tolerances."""
    picture = Picture(
        partial(figures.curve, assessment),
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
def each_group(assessment: Assessment) -> Section:
    """Show each group's figures, of many classes or of a number."""
    if assessment.comparison.terms.is_binary:
        return Section("", [])
    withheld = map(Paragraph, sentences.withheld(assessment.withheld))
    return Section("Each group", [tables.by_outcome(assessment.comparison), *withheld], detail=True)


@binary_section
def who_gained(assessment: Assessment) -> Section:
    """Show how each group's rates changed."""
    comparison = assessment.comparison
    moves = [comparison.levelling] if comparison.levelling else []
    blocks: list[Block] = [
        *[Paragraph(sentences.levelling(each, comparison.terms)) for each in moves],
        Bullets(sentences.who_gained(comparison)),
        *map(Paragraph, sentences.withheld(assessment.withheld)),
        Paragraph(
            "A gain here is a right answer where there was a wrong one. A change is within chance "
            "unless McNemar's test finds it at 5 %, allowing for the number of groups and rates."
        ),
        tables.rates(comparison),
    ]
    return Section("Who gained and who lost", blocks, detail=True)


@binary_section
def against_reference(assessment: Assessment) -> Section:
    """Set each group against the reference."""
    comparison = assessment.comparison
    title = f"Each group against `{comparison.reference}`"
    return Section(title, [tables.ratios(comparison)], detail=True)


@binary_section
def calibration(assessment: Assessment) -> Section:
    """Show how well the probability matches each group's labels."""
    terms = assessment.comparison.terms
    blocks: list[Block] = [
        *map(Note, sentences.calibration_warnings(assessment.calibration, terms)),
        Paragraph(
            "`score` makes the decision: above 0.5 is flagged. It is no probability. `probability` "
            "is that score calibrated on the training rows, in the same way for every group. Where "
            "the groups' outcomes differ, equal error rates and calibration in each group "
            "are at odds."
        ),
        Picture(
            partial(figures.calibration, assessment),
            "Each constrained group's outcomes against the probability",
        ),
        tables.calibration(assessment.calibration, terms),
    ]
    return Section("The score and the probability", blocks, detail=True)


@binary_section
def other_cut_offs(assessment: Assessment) -> Section:
    """Show the gap at other cut-offs."""
    text = Paragraph(
        "The tolerance was taught at the cut-off 0.5, and nothing holds it at another."
    )
    table = tables.cut_offs(assessment.cut_offs, assessment.comparison.terms)
    blocks: list[Block] = [text, table]
    if assessment.verdict.gap.outcome != "not_met":
        blocks += map(Note, sentences.cut_off_warnings(assessment.cut_offs))
    return Section("The gap at other cut-offs", blocks, detail=True)


@section
def reliance(assessment: Assessment) -> Section:
    """Show the columns that the model relies on, unless they were embedded."""
    blocks = (
        [tables.reliance(assessment.reliance, assessment.min_change)] if assessment.reliance else []
    )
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
    if not assessment.comparison.terms.is_binary:
        text = (
            "The teacher was `direct`. It puts a price on each prediction in each group, and the "
            "model picks the one whose expected error and price are least together. It leaves a "
            "margin for chance, and does not chase differences that few rows could explain."
        )
        if not assessment.setup.sees_group:
            text += " The model never sees the group, so it estimates that from the other columns."
        return [Paragraph(text)]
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
    return Section("How the file was read", blocks, detail=True, only="page")


@section
def terminal_columns(assessment: Assessment) -> Section:
    """Print how the file was read."""
    setup = assessment.setup
    table = tables.columns(setup.columns_with_examples, setup.reading_notes)
    return Section("How the file was read", [table], detail=True, only="terminal")
