"""The HTML report of `fairteach teach`."""

from importlib.metadata import version

from fairteach.evaluation.estimates import Tree
from fairteach.report import taught, taught_figures, taught_tables, taught_verdict
from fairteach.report.html import render
from fairteach.report.tables import Captioned


def html(report: Tree, mix: Captioned | None, examples: Captioned | None) -> str:
    """Only the teacher `mix` has a `mix`. `examples` holds real rows, so the user must ask."""
    return render(
        "taught.html",
        title=f"A model taught on {report['file']['name']}",
        report=report,
        taught=taught,
        verdict=taught_verdict,
        tables=taught_tables,
        figures=taught_figures,
        mix=mix,
        examples=examples,
        version=version("fairteach"),
    )
