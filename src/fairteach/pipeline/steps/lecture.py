"""The steps that make the lecture's tables and figures: examples, case study and experiments."""

from pathlib import Path

import numpy as np
import pandas as pd

from fairteach.data.output import write_csv
from fairteach.data.table import FEATURE, numeric_columns
from fairteach.egt import examples as mixture
from fairteach.egt.evaluation import summarise
from fairteach.egt.settings import Experiment, ImageExperiment, TextExperiment
from fairteach.errors import InputError
from fairteach.metrics.audit import audit
from fairteach.pipeline.data.egt_samples import images_of
from fairteach.pipeline.data.unsplit import read_whole
from fairteach.pipeline.paper import lecture, treatment
from fairteach.pipeline.paper.figures import as_png, save, styled
from fairteach.pipeline.paper.tables import write_markdown
from fairteach.report.audit import audit_report
from fairteach.report.blocks import Block, Paragraph, Picture, Span, TextTable

# Of each method and group:
IMAGES_SHOWN = 14
OTHERS_SHOWN = 2


@styled
def work_examples(
    steps: int,
    weight: float,
    fits: Path,
    theory: Path,
    fits_markdown: Path,
    impossibility_csv: Path,
    fits_figure: list[Path],
    cost_figure: list[Path],
    impossibility_figure: list[Path],
) -> None:
    """Fit the lecture's models to the two-group mixture, check its theorems, and draw both."""
    densities, results = _fit_mixtures(steps, weight)
    write_csv(results, fits)
    write_csv(mixture.check_theorems(steps), theory)
    write_markdown(lecture.fits_table(results), fits_markdown)
    save(lecture.fits(densities, results), fits_figure)
    save(lecture.cost(results), cost_figure)
    differences = np.linspace(0, 0.4, 9)
    gaps = [mixture.least_worst_gap((0.45 - apart / 2, 0.45 + apart / 2)) for apart in differences]
    curve = pd.DataFrame({"difference": differences, "least_gap": gaps})
    write_csv(curve, impossibility_csv)
    save(lecture.impossibility(curve), impossibility_figure)


def _fit_mixtures(steps: int, weight: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Fit a model for each objective, and give their densities and their divergences."""
    models = {"misplaced": mixture.MISPLACED}
    for name, loss in mixture.objectives(weight).items():
        models[name] = mixture.fit(loss, steps)

    densities = {"x": mixture.X.flatten().numpy()}
    for name, log_q in {"target": mixture.TARGET, **models}.items():
        densities[name] = (log_q.exp() / 2 / mixture.STEP).flatten().numpy()

    lines = []
    for model, log_q in models.items():
        for divergence, by_group in mixture.divergences(mixture.TARGET, log_q).items():
            overall = float(mixture.overall(log_q)[divergence])
            delta = float(by_group.diff().abs())
            lines.append((model, divergence, *by_group.tolist(), overall, delta))
    columns = ["model", "divergence", "left", "right", "overall", "delta"]
    return pd.DataFrame(densities), pd.DataFrame(lines, columns=columns)


@styled
def study_case(
    table: Path,
    score: str,
    threshold: float,
    title: str,
    json: Path,
    html: Path,
    figure: list[Path],
) -> None:
    """Audit a score that a data set already has, as the lecture does that of COMPAS.

    `html` is a part of a page.
    """
    rows = read_whole(table)
    if score not in numeric_columns(rows.features):
        raise InputError(f"generative.score must be a numeric feature of {title}, not `{score}`.")
    scores = rows.features[score].to_numpy()
    groups = rows.group_names
    result = audit(rows.label, scores >= threshold, sensitive_features=groups, y_score=scores)
    report = audit_report(result)
    json.write_text(report.to_json() + "\n", encoding="utf-8")
    html.write_text(report.to_html_fragment(level=3), encoding="utf-8")
    by_score = lecture.label_by_score(rows.label, scores, groups)
    heading = f"{title}: {len(rows):,} rows, flagged where {score} is at least {threshold:g}"
    save(lecture.case_study(by_score, result.by_group, heading), figure)


@styled
def report_experiment(
    audits: list[Path],
    samples: list[Path],
    experiment: Experiment,
    title: str,
    preset: str,
    test_share: float,
    csv: Path,
    summary_csv: Path,
    markdown: Path,
    figure: list[Path],
    html: Path,
    gallery: Path,
) -> None:
    """Write an experiment's tables, figure and report.

    A model may repeat what it was trained on, so only the private `gallery` shows images or texts.
    """
    runs = pd.concat([treatment.in_order(pd.read_parquet(path)) for path in audits])
    runs = runs.reset_index(drop=True)
    summary = summarise(runs, test_share)
    keys = ["method", "seed", "group"]
    of_first_model = runs[runs["model"] == runs["model"][0]]
    write_csv(of_first_model[[*keys, *runs.columns.drop(keys)]], csv)
    write_csv(summary, summary_csv)
    results = treatment.results_table(runs, summary, _subject(title, preset, experiment, runs))
    write_markdown(results, markdown)
    drawing = treatment.draw_groups(runs)
    save(drawing, figure)

    private_samples = _first_samples(samples[0], experiment)
    public_samples = private_samples
    if isinstance(experiment, ImageExperiment | TextExperiment):
        link = Span("kept apart", link=f"../{gallery.parent.as_posix()}/samples.html")
        public_samples = Paragraph(
            ["The generated samples are ", link, ", and are never pushed or published."]
        )
    conclusions = treatment.conclusions(runs, summary)
    png = as_png(drawing)
    for path, shown in [(html, public_samples), (gallery, private_samples)]:
        report = treatment.experiment_report(title, conclusions, results, png, shown)
        path.write_text(report.to_html(), encoding="utf-8")


def _first_samples(path: Path, experiment: Experiment) -> Block:
    """Show the first samples of each method and group: images as a picture, others as a table."""
    description = "The first samples of each method and group"
    drawn = treatment.in_order(pd.read_parquet(path).dropna(subset="group"))
    drawn["method"] = drawn["method"].map(treatment.METHODS)
    by_method_and_group = drawn.groupby(["method", "group"], sort=False)
    if isinstance(experiment, ImageExperiment):
        strips = {
            f"{method}\n{group}": images_of(frame[:IMAGES_SHOWN], experiment.side)
            for (method, group), frame in by_method_and_group
        }
        return Picture(as_png(treatment.contact_sheet(strips)), description)
    shown = by_method_and_group.head(OTHERS_SHOWN).set_index(["method", "group"]).reset_index()
    shown.columns = shown.columns.str.removeprefix(FEATURE)
    return TextTable(shown.fillna(""), f"{description}.")


def _subject(title: str, preset: str, experiment: Experiment, runs: pd.DataFrame) -> str:
    """Say what was trained on, for the start of the caption."""
    size = ""
    judges = "The judge sees principal components, and the related one the columns themselves."
    if isinstance(experiment, ImageExperiment):
        size = f", {experiment.side} pixels"
        judges = "The judge sees a backbone's features, and the related one the pixels' components."
    if isinstance(experiment, TextExperiment):
        size = f", {Path(experiment.model).name}"
        judges = f"The judge sees {Path(experiment.embedder).name}, and the related one n-grams."
    trained_on = runs["trained_on"][0]
    return f"{title} ({trained_on:,} training samples{size}), {preset} preset. {judges}"
