"""`fairteach.teach`: data in, and a fairer model out, with the evidence for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from fairteach.data.output import (
    beside,
    require_replaceable,
    whole_folder,
    write_csv,
    write_large_csv,
)
from fairteach.data.reading import path_of
from fairteach.data.selection import reference_among
from fairteach.data.settings import MIN_GROUP
from fairteach.errors import InputError
from fairteach.fit.assessment import Assessment, assess
from fairteach.fit.basis import Progress
from fairteach.fit.direct import silent
from fairteach.fit.model import Model
from fairteach.fit.options import TeachOptions
from fairteach.fit.performance import Performance
from fairteach.fit.settings import ObjectiveName, StudentName, TeacherName
from fairteach.fit.stored import OUTPUTS, to_container
from fairteach.fit.trial import Trial, run_trial
from fairteach.fit.unsplit import open_data
from fairteach.fit.verdict import Verdict
from fairteach.metrics.criteria import CriterionName, Objective, Task
from fairteach.report.render import Report
from fairteach.report.teach import teach_report, teach_summary

ROW_OUTPUTS = [{"heldout.csv", "taught.csv"}]


@dataclass(frozen=True, repr=False)
class TeachResult:
    """What `fairteach.teach` gives: a model, and how it did on rows that it had not seen.

    Attributes
    ----------
    verdict : Verdict
        Whether the held-out rows show that the model keeps its limits.
    before, after : Performance
        The error, the gap and each group's rates on those rows, with 95 % intervals.
    objective : {"error", "balanced_error"}
        The objective that was taken.
    model : Model
        The taught model.
    held_out : DataFrame
        Each held-out row's `label`, `group`, prediction `before` and `prediction`. Two classes
        have `score` and `probability` too. The index is its position in the data, or in `test`.
    report : Report
        All of the evidence, for `to_text`, `to_html`, `to_json`, `to_markdown` or `to_latex`.
    """

    _trial: Trial
    _assessment: Assessment

    @property
    def verdict(self) -> Verdict:
        """Whether the held-out rows show that the model keeps its limits."""
        return self._assessment.verdict

    @property
    def before(self) -> Performance:
        """How the model without limits does on those rows, or your own if you gave one."""
        return self._assessment.before

    @property
    def after(self) -> Performance:
        """How the taught model does on those rows."""
        return self._assessment.after

    @property
    def objective(self) -> Objective:
        """The objective that was taken."""
        return self._trial.taught.objective

    @cached_property
    def report(self) -> Report:
        """All of the evidence."""
        return teach_report(self._assessment)

    @property
    def model(self) -> Model:
        """The taught model."""
        return self._trial.taught.model

    @property
    def held_out(self) -> pd.DataFrame:
        """The predictions by which the model was judged."""
        data = self._trial.data
        rows = self._trial.named_rows.drop(columns="unit", errors="ignore")
        if data.files is not None:
            rows = rows.assign(file=data.files)
        return rows.set_axis(data.in_own_file(rows.index))

    def save(self, folder: str | PathLike[str], rows: str | PathLike[str] | None = None) -> None:
        """Write the folder that `fairteach predict` and `fairteach.load` take, with the report.

        It is written whole or not at all, and replaces nothing but an earlier model's files.

        Parameters
        ----------
        folder : path
            For the model and its report. It gets no row of the data, so it can be deployed.
        rows : path, optional
            Another folder, for `heldout.csv` and `taught.csv`, which hold people's rows.
        """
        if not isinstance(folder, str | PathLike) or not isinstance(rows, str | PathLike | None):
            raise InputError("save takes the path of a folder, and so does its `rows`.")
        require_folders(folder, rows, self._trial.data.path, ("`folder`", "`rows`"))
        container, _ = to_container(self.model)
        html = self.report.to_html()
        with whole_folder(Path(folder), OUTPUTS) as unfinished:
            container.write_folder(unfinished)
            write_csv(self._assessment.curve, unfinished / "curve.csv", exact=True)
            (unfinished / "report.html").write_text(html, encoding="utf-8")
            (unfinished / "report.json").write_text(self.report.to_json() + "\n", encoding="utf-8")
            if rows is not None:
                self._save_rows(Path(rows))

    def _save_rows(self, folder: Path) -> None:
        training_set = self._trial.taught.training_set()
        with whole_folder(folder, ROW_OUTPUTS) as unfinished:
            write_csv(self.held_out.reset_index(), unfinished / "heldout.csv", exact=True)
            write_large_csv(beside(*training_set), unfinished / "taught.csv")

    def __repr__(self) -> str:
        return teach_summary(self._assessment)

    def _repr_html_(self) -> str:
        return self.report.to_html_fragment()


def teach(
    data: Any,
    *,
    label: str,
    group: str | Sequence[str],
    max_gap: float | None = None,
    task: Task | None = None,
    criterion: CriterionName | None = None,
    objective: ObjectiveName = "auto",
    favourable: int | None = None,
    flag_rate: float | None = None,
    cost_ratio: float | None = None,
    min_ratio: float | None = None,
    max_flips: float | None = None,
    fixed: str | Sequence[str] | None = None,
    teacher: TeacherName = "direct",
    student: StudentName = "logistic",
    score: str | None = None,
    hide_group: bool = False,
    min_group: int = MIN_GROUP,
    drop: str | Sequence[str] | None = None,
    text: str | Sequence[str] | None = None,
    embed: str | PathLike[str] | None = None,
    split_by: str | None = None,
    folds: int | None = None,
    test: Any = None,
    time: str | None = None,
    baseline: str | None = None,
    reference: str | None = None,
    examples: bool = False,
    seed: int = 0,
    sep: str | None = None,
    no_header: bool = False,
    na: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    progress: Progress | None = None,
) -> TeachResult:
    """Teach a fairer model, and judge it on rows that it has not seen.

    It is the command `fairteach teach`, with the same options and the same model. A random quarter
    of the rows is held out if that will settle the verdict. Otherwise the model learns from all
    rows, and is judged by cross-fitting.

    Parameters
    ----------
    data : frame or path
        A pandas, polars or Arrow frame; a CSV, TSV, JSON Lines, Parquet or Excel file; or a folder
        or zip file of images.
    label : str
        A column of 0 and 1, of many classes or of numbers; or a comparison such as "y=yes" or
        "grade>=10".
    group : str or list of str
        A column, or a comparison such as "age<=25". Several give their intersections.
    max_gap : float, optional
        The largest difference allowed between two groups' rates. 1 is no limit. By default it is
        0.05 or, with `max_flips`, no limit.
    task : {"binary", "multiclass", "regression"}, optional
        The kind of label. It is needed for a few whole numbers, which could be classes or amounts.
    criterion : str, optional
        Which rates must be alike: "equalized_odds", which is the default, "equal_opportunity" or
        "demographic_parity". A number takes only the last.
    objective : {"auto", "error", "balanced_error"}, default="auto"
        What is minimised. "auto" takes balanced error if plain error would find under a quarter
        of the training rows of the rarer label.
    favourable : {0, 1}, optional
        The label that is the good outcome for a person. `min_ratio` needs it, and so does equal
        opportunity with a label such as "status=denied". Otherwise 1 is assumed.
    flag_rate : float, optional
        The share of the rows to predict 1: a budget, or an approval rate.
    cost_ratio : float, optional
        What it costs to miss a row with label 1, where a false alarm costs 1.
    min_ratio : float, optional
        The least ratio of two groups' favourable rates, such as 0.8. `max_gap` holds too.
    max_flips : float, optional
        The largest share of decisions that may change, had the person been in another group.
        Give `max_gap` as well to hold both.
    fixed : str or list of str, optional
        Columns that the group cannot have caused, such as age. No counterfactual changes them.
    teacher : {"direct", "mix"}, default="direct"
        "mix" teaches with generated counterfactuals, and needs the extra `torch`.
    student : {"logistic", "boosted_trees"}, default="logistic"
        The kind of model. For a number, "logistic" is a linear regression.
    score : str, optional
        A column of a deployed model's scores, which is then mended from these alone.
    hide_group : bool, default=False
        Whether the model never sees the group, nor a copy of it in another column.
    min_group : int, default=30
        A group with fewer training rows is reported, and not constrained.
    drop : str or list of str, optional
        Columns to leave out.
    text : str or list of str, optional
        Columns of free text, which an embedder turns into numbers. It needs the extra `pretrained`.
    embed : str or path, optional
        The embedder of images or texts: a name on the Hugging Face hub, or a folder.
    split_by : str, optional
        Rows that share a value of this column are held out together, and count as one. By default
        a repeated identifier, and copies of a row or an image, are found.
    folds : int, optional
        Cross-fit in 2 to 20 folds or, with 1, hold out a quarter of the rows.
    test : frame or path, optional
        Other labelled rows to judge on. The model learns from `data`.
    time : str, optional
        A column of dates or numbers. The latest quarter of the rows is held out.
    baseline : str, optional
        A deployed model's predictions, as a column or a comparison, to be the "before".
    reference : str, optional
        The group that the others' ratios are to. By default it is the largest.
    examples : bool, default=False
        Whether the report shows two real rows of each group.
    seed : int, default=0
        Fixes the split and all training.
    sep, no_header, na, categorical, decimal, encoding, sheet
        How the data are read, where that is not to be detected.
    progress : callable, optional
        Is called with a stage's name, the work that is done, and all the work.

    Returns
    -------
    TeachResult
        Its `verdict`, `before`, `after` and `model`, and `save` to write them.

    Examples
    --------
    >>> import fairteach
    >>> from fairteach.data.simulate import simulate
    >>> result = fairteach.teach(simulate(8000, seed=0), label="hired", group="team", max_gap=0.1)
    >>> result.model.predict(simulate(5, seed=1)).shape
    (5,)
    """
    options = TeachOptions.checked(locals(), "teach")
    progress = progress or silent
    path = path_of(data)
    progress(f"Reading {path.name if path else 'the data'}", 0, 1)
    unsplit = open_data(data, options)
    options = options.for_task(unsplit.kind.task)
    reference = options.reference
    if reference is not None:
        reference_among(list(unsplit.group.unique()), reference)  # a fault need not wait
    trial = run_trial(options, unsplit, progress)
    if reference is not None:
        reference = reference_among(list(trial.data.group.unique()), reference)
    return TeachResult(trial, assess(options.model_copy(update={"reference": reference}), trial))


def require_folders(
    folder: str | PathLike[str],
    rows: str | PathLike[str] | None,
    source: Path | None,
    names: tuple[str, str] = ("--out", "--rows"),
) -> None:
    """Refuse a folder for the model, or for the rows, that holds the other or anything foreign.

    `names` are what the user calls the two.
    """
    folder_name, rows_name = names
    if rows is not None:
        inner, outer = sorted([Path(folder).resolve(), Path(rows).resolve()], reverse=True)
        if inner.is_relative_to(outer):
            raise InputError(
                f"{rows_name} holds people's rows, so it must lie apart from the model's folder "
                f"{folder}: neither inside it nor around it."
            )
        _require_free(Path(rows), ROW_OUTPUTS, source, rows_name)
    _require_free(Path(folder), OUTPUTS, source, folder_name)


def _require_free(folder: Path, outputs: list[set[str]], source: Path | None, option: str) -> None:
    is_inside = source is not None and source.resolve().is_relative_to(folder.resolve())
    if source is not None and is_inside and any(source.name in files for files in outputs):
        raise InputError(f"{option} would overwrite {source}, which is the input. Choose another.")
    try:
        require_replaceable(folder, outputs)
    except InputError as error:
        raise InputError(str(error).replace("--out", option)) from error
