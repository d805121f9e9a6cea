"""Fit the lecture's models to the two-group mixture, check its theorems, and draw both."""

from pathlib import Path

import numpy as np
import pandas as pd

from fairteach.data.output import write_csv
from fairteach.egt import examples as mixture
from fairteach.egt.examples import check_theorems, least_worst_gap
from fairteach.pipeline.paper import lecture
from fairteach.report import text
from fairteach.report.figures import save, styled


@styled
def main(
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
    densities, results = _fitted(steps, weight)
    write_csv(results, fits)
    write_csv(check_theorems(steps), theory)
    fits_markdown.write_text(text.markdown(*lecture.fits_table(results)), encoding="utf-8")
    save(lecture.fits(densities, results), fits_figure)
    save(lecture.cost(results), cost_figure)
    differences = np.linspace(0, 0.4, 9)
    gaps = [least_worst_gap((0.45 - apart / 2, 0.45 + apart / 2)) for apart in differences]
    curve = pd.DataFrame({"difference": differences, "least_gap": gaps})
    write_csv(curve, impossibility_csv)
    save(lecture.impossibility(curve), impossibility_figure)


def _fitted(steps: int, weight: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The models' densities, and their divergences."""
    models = {name: mixture.fit(loss, steps) for name, loss in mixture.objectives(weight).items()}
    models = {"misplaced": mixture.MISPLACED, **models}
    curves = {
        name: q.exp() / 2 / mixture.STEP for name, q in {"target": mixture.TARGET, **models}.items()
    }
    columns = {
        name: values.flatten().numpy() for name, values in {"x": mixture.X, **curves}.items()
    }
    lines = [
        (model, name, *groups.tolist(), float(mixture.overall(q)[name]), float(groups.diff().abs()))
        for model, q in models.items()
        for name, groups in mixture.divergences(mixture.TARGET, q).items()
    ]
    names = ["model", "divergence", "left", "right", "overall", "delta"]
    return pd.DataFrame(columns), pd.DataFrame(lines, columns=names)
