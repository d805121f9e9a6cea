"""The lecture's figures and tables."""

from pathlib import Path

import numpy as np
import pandas as pd

from fairteach.generative.impossibility import least_worst_gap
from fairteach.report import lecture, text
from fairteach.report.figures import save, styled


@styled
def main(
    densities: Path,
    fits: Path,
    fits_markdown: Path,
    impossibility_csv: Path,
    fits_figure: list[Path],
    cost_figure: list[Path],
    impossibility_figure: list[Path],
) -> None:
    results = text.read_csv(fits)
    fits_markdown.write_text(text.markdown(*lecture.fits_table(results)), encoding="utf-8")
    save(lecture.fits(pd.read_parquet(densities), results), fits_figure)
    save(lecture.cost(results), cost_figure)
    differences = np.linspace(0, 0.4, 9)
    gaps = [least_worst_gap((0.45 - apart / 2, 0.45 + apart / 2)) for apart in differences]
    curve = pd.DataFrame({"difference": differences, "least_gap": gaps})
    text.write_csv(curve, impossibility_csv)
    save(lecture.impossibility(curve), impossibility_figure)
