"""An experiment's tables, figure and report. Only the private copy of that shows images."""

from functools import partial
from pathlib import Path

import pandas as pd

from fairteach.data.output import write_csv
from fairteach.data.table import FEATURE
from fairteach.egt.evaluation import summarise
from fairteach.egt.settings import Experiment, ImageExperiment, TextExperiment
from fairteach.pipeline.data.egt_samples import images_of
from fairteach.pipeline.paper import treatment
from fairteach.report import text
from fairteach.report.figures import as_png, save, styled
from fairteach.report.render import Captioned, render

IMAGES, OTHERS = 14, 2  # shown of each method and group


@styled
def main(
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
    runs = pd.concat(map(pd.read_parquet, audits), ignore_index=True)
    summary, first = summarise(runs, test_share), ["method", "seed", "group"]
    carrying = runs[runs["model"] == runs["model"][0]]
    write_csv(carrying[[*first, *runs.columns.drop(first)]], csv)
    write_csv(summary, summary_csv)
    results = treatment.table(runs, summary, _subject(title, preset, experiment, runs))
    text.write_markdown(results, markdown)
    save(drawing := treatment.figure(runs, summary), figure)

    page = partial(
        render,
        "treatment.html",
        title=f"Equal treatment: {title}",
        conclusions=treatment.conclusions(runs, summary),
        results=results,
        figure=as_png(drawing),
        gallery=f"../{gallery.parent.as_posix()}/samples.html",
    )
    drawn = pd.read_parquet(samples[0]).dropna(subset="group")
    drawn["method"] = drawn["method"].map(lambda method: treatment.METHODS[method][0])
    by_kind, examples, sheet = drawn.groupby(["method", "group"], sort=False), None, None
    if isinstance(experiment, ImageExperiment):
        lines = {"\n".join(map(str, k)): images_of(v[:IMAGES], experiment.side) for k, v in by_kind}
        sheet = as_png(treatment.contact_sheet(lines))
    else:
        shown = by_kind.head(OTHERS).set_index(["method", "group"]).reset_index()
        shown.columns = shown.columns.str.removeprefix(FEATURE)
        examples = Captioned(shown.fillna(""), "The first samples of each method and group.")
    html.write_text(page(examples=examples, sheet=None), encoding="utf-8")
    gallery.write_text(page(examples=examples, sheet=sheet), encoding="utf-8")


def _subject(title: str, preset: str, experiment: Experiment, runs: pd.DataFrame) -> str:
    size = ""
    if isinstance(experiment, ImageExperiment):
        size = f", {experiment.side} pixels, compared on their principal components"
    if isinstance(experiment, TextExperiment):
        size = f", {Path(experiment.model).name}, compared on {Path(experiment.embedder).name}"
    return f"{title} ({runs['trained_on'][0]:,} training samples{size}), {preset} preset."
