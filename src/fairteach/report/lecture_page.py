"""What the lecture's notebook shows.

This module belongs to the pipeline. It lies here because users' copies of the notebook import it
by this name, and call the methods of `Lecture`.
"""

# ruff: noqa: E402  (a bare install must be told of the extra before an import fails)
from fairteach.errors import require

require("pipeline", "fairteach.report.lecture_page")

from pathlib import Path

import pandas as pd
from IPython.display import HTML

from fairteach.data.output import read_csv
from fairteach.pipeline.paper import lecture
from fairteach.report.blocks import Note, Paragraph, Picture
from fairteach.report.page import INDEX_LINK, LECTURE_TITLE, cell_output


class Lecture:
    """The stored results of the `generative` target, as outputs for the cells of a notebook.

    Parameters
    ----------
    folder : str or Path
        The results of a preset, such as `results/default`.
    dataset : str
        The data set of the case study. It is empty if params.yaml lacks that data set.
    """

    def __init__(self, folder: str | Path, dataset: str) -> None:
        self.folder = Path(folder)
        self.dataset = dataset

    def heading(self, indexed: bool) -> HTML:
        """Show the title and, if the page is `indexed`, a link to the index."""
        navigation = [Paragraph([INDEX_LINK])] if indexed else []
        return cell_output(*navigation, title=LECTURE_TITLE)

    def figure(self, name: str, description: str) -> HTML:
        """Show `figures/generative-<name>.png`. The description is for those who cannot see it."""
        path = self.folder / f"figures/generative-{name}.png"
        return cell_output(Picture(path.read_bytes(), description))

    def fits(self) -> HTML:
        """Show the divergences of each model of the two-group mixture."""
        return cell_output(lecture.fits_table(self._csv("fits")))

    def theory(self) -> HTML:
        """Show the checks of the lecture's three results."""
        return cell_output(lecture.theory_table(self._csv("theory")))

    def case_study(self) -> HTML:
        """Show the figure and the audit of the case study."""
        if not self.dataset:
            return cell_output(Note("Left out: its data set is not in params.yaml."))
        figure = self.figure("case", "What a score means, and the error rates, in each group")
        audit = (self.folder / "training/generative-case.html").read_text(encoding="utf-8")
        return HTML(figure.data + audit)

    def _csv(self, name: str) -> pd.DataFrame:
        return read_csv(self.folder / f"tables/generative-{name}.csv")
