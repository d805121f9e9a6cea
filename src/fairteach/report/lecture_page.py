"""What the lecture's notebook shows."""

from pathlib import Path

import pandas as pd
from IPython.display import HTML

from fairteach.data.output import read_csv
from fairteach.pipeline.paper import lecture
from fairteach.report.page import PARTS, piece
from fairteach.report.render import macros


class Lecture:
    """The stored results of the `generative` target, as pieces of HTML."""

    def __init__(self, folder: str | Path, dataset: str) -> None:
        self.folder, self.dataset = Path(folder), dataset

    def heading(self, indexed: bool) -> HTML:
        return piece(macros("lecture.html").heading(indexed))

    def figure(self, name: str, description: str) -> HTML:
        png = self.folder / f"figures/generative-{name}.png"
        return piece(PARTS.image(png.read_bytes(), description))

    def fits(self) -> HTML:
        return piece(PARTS.table(*lecture.fits_table(self._csv("fits"))))

    def theory(self) -> HTML:
        return piece(PARTS.table(*lecture.theory_table(self._csv("theory"))))

    def case_study(self) -> HTML:
        if not self.dataset:
            return piece(macros("lecture.html").left_out())
        audit = (self.folder / "training/generative-case.html").read_text(encoding="utf-8")
        figure = self.figure("case", "What a score means, and the error rates, in each group")
        return HTML(figure.data + audit)

    def _csv(self, name: str) -> pd.DataFrame:
        return read_csv(self.folder / f"tables/generative-{name}.csv")
