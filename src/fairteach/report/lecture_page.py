"""What the lecture's notebook shows."""

from pathlib import Path

import pandas as pd
from IPython.display import HTML

from fairteach.report import lecture
from fairteach.report.html import image_html, table_html
from fairteach.report.text import read_csv


class Lecture:
    """The stored results of the `generative` target, as pieces of HTML."""

    def __init__(self, folder: str | Path, dataset: str) -> None:
        self.folder, self.dataset = Path(folder), dataset

    def heading(self, indexed: bool) -> HTML:
        link = '<nav><a href="index.html">All reports</a></nav>' * indexed
        return HTML(f"{link}<h1>Fairness in generative modelling</h1>")

    def figure(self, name: str, description: str) -> HTML:
        return HTML(image_html(self.folder / f"figures/generative-{name}.png", description))

    def fits(self) -> HTML:
        return HTML(table_html(*lecture.fits_table(self._csv("fits"))))

    def theory(self) -> HTML:
        return HTML(table_html(*lecture.theory_table(self._csv("theory"))))

    def case_study(self) -> HTML:
        if not self.dataset:
            return HTML('<p class="note">Left out: its data set is not in params.yaml.</p>')
        audit = (self.folder / "training/generative-case.html").read_text(encoding="utf-8")
        figure = self.figure("case", "What a score means, and the error rates, in each group")
        return HTML(figure.data + audit)

    def _csv(self, name: str) -> pd.DataFrame:
        return read_csv(self.folder / f"tables/generative-{name}.csv")
