"""The cells of new rows that a model has no value for, and when there are too many to score."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from fairteach.data.column_types import MAX_UNREADABLE
from fairteach.data.columns import Numbers
from fairteach.data.reading import NewRows
from fairteach.data.selection import UNKNOWN, parts_of, source_of
from fairteach.errors import InputError

if TYPE_CHECKING:
    from fairteach.fit.model import Model

Fault = Literal["missing", "unknown", "off its scale", "unreadable"]
MAX_LOST = 0.3  # the share of a column's values that new rows may lose
MOSTLY_MISSING = 0.75  # in training. Such a column may be blank in any batch.
MIN_REFUSED = 25  # cells of a column. Fewer are odd rows, or a small batch.
FAR = 3  # standard deviations beyond the least or the greatest training value
UNLIKELY = 0.005  # the chance of as many odd cells, below which they are named
MAX_CLAUSES = 6
REMEDIES = {
    "missing": "Fill in what is missing.",
    "unknown": "Check the file's --encoding, and that codes such as 01 are spelt as in training.",
    "off its scale": "Check the column's unit, and its marks for decimals and thousands.",
    "unreadable": "Write dates as 2024-12-31, and check --decimal and --na.",
}


@dataclass(frozen=True)
class OddCells:
    """The cells of one column of new rows that the model has no value for, for one reason."""

    column: str
    fault: Fault
    cells: pd.Series
    """As they are written, by their row's position."""
    n_rows: int
    """Of which they are a share: all rows if they are missing, and else those with a value."""
    usual: float | None
    """That share in training. None if the model is from a release that did not store it."""

    @property
    def is_large(self) -> bool:
        """Whether their share has grown by much, and by more than chance."""
        return _is_large(self.fault, len(self.cells), self.n_rows, self.usual)

    @property
    def is_news(self) -> bool:
        """Whether they are worth a warning."""
        return is_news(self.fault, len(self.cells), self.n_rows, self.usual)

    def __str__(self) -> str:
        row = self.cells.index[0] + 1
        example = f"data row {row}"
        if self.fault != "missing":
            example += f" has `{self.cells.iloc[0][:60]}`"
        count = f"{len(self.cells):,} of {self.n_rows:,} rows"
        return f"`{self.column}` is {self.fault} in {count} ({example})"


def is_news(fault: Fault, n_cells: int, n_rows: int, usual: float | None) -> bool:
    """Say whether such cells are worth a warning. As many as training had are not."""
    return not usual or _is_large(fault, n_cells, n_rows, usual)


def _is_large(fault: Fault, n_cells: int, n_rows: int, usual: float | None) -> bool:
    if usual is None or (fault == "missing" and usual >= MOSTLY_MISSING):
        return False
    # The more gaps training had, the more they tell, and the more they differ between batches.
    may_be_lost = min(MAX_LOST + 2 * usual, 0.95)
    growth = {
        "missing": (1 - usual) * may_be_lost,
        "off its scale": MAX_LOST,
        "unknown": MAX_LOST,  # in full, as training rows flatter the categories kept from them
        "unreadable": MAX_UNREADABLE,
    }
    by_chance = 4 * np.sqrt(usual * (1 - usual) / n_rows)
    if n_cells / n_rows <= usual + max(growth[fault], by_chance):
        return False
    return bool(bdtrc(n_cells - 1, n_rows, usual) < UNLIKELY)  # in a batch of a row or two


def require_like_training(odd: Iterable[OddCells]) -> None:
    """Refuse new rows in which a column has largely become something else."""
    large = [each for each in odd if each.is_large and len(each.cells) >= MIN_REFUSED]
    if not large:
        return
    clauses = [f"{each}, against {each.usual:.0%} in training" for each in large]
    remedies = dict.fromkeys(REMEDIES[each.fault] for each in large)
    raise InputError(
        f"These rows are not like those that the model learnt from: {in_one_line(clauses)} "
        f"{' '.join(remedies)} If the rows really have changed, teach again."
    )


def in_one_line(clauses: list[str]) -> str:
    """Join the first few clauses into a sentence, and count the others."""
    if len(clauses) > MAX_CLAUSES:
        clauses = [*clauses[:MAX_CLAUSES], f"and {len(clauses) - MAX_CLAUSES:,} more"]
    return "; ".join(clauses) + "."


def odd_cells(
    model: "Model", raw: NewRows, features: pd.DataFrame, group: pd.Series | None
) -> Iterator[OddCells]:
    """Give, for each column that is used, its cells with each fault."""
    sources = [] if group is None else [source_of(raw, each) for each in model.inputs.groups]
    names = [*map(model.inputs.column_of, model.columns.used), *sources]
    shares = model.inputs.reading.missing
    usual = {raw.name(name): share for name, share in shares.items() if raw.has(name)}
    for name in dict.fromkeys(raw.name(name) for name in names if raw.has(name)):
        missing = raw.is_missing(name)
        if missing.any():
            yield OddCells(name, "missing", missing[missing], len(missing), usual.get(name))
        if name in raw.unreadable:
            yield OddCells(name, "unreadable", raw.unreadable[name], (~missing).sum(), 0.0)
    for name, use in model.columns.used.items():
        if model.inputs.column_of(name) != name:
            continue
        values = features[name]
        unfamiliar = model.columns.unfamiliar(name, values)
        rare = model.columns.rare.get(name)
        if isinstance(use, list):
            yield OddCells(name, "unknown", unfamiliar, values.count(), rare)
        elif len(unfamiliar):
            cells = unfamiliar.map(use.shown)
            off_scale = OddCells(name, "off its scale", cells, values.count(), rare)
            if off_scale.is_large:  # single ones are named as far values, if they are far
                yield off_scale
    if model.given:
        scores = features[model.given.column]
        impossible = scores[model.given.impossible(scores)].map("{:g}".format)
        yield OddCells(model.given.column, "unreadable", impossible, scores.count(), 0.0)
    if group is not None:
        known = {parts_of(name) for name in [*model.encoder.groups, *model.others]}
        filled = group[group != UNKNOWN]
        new = [name for name in filled.unique() if parts_of(name) not in known]
        rows = filled.index[filled.isin(new)]
        cells = [raw.written(name)[rows] for name in sources]
        as_written = cells[0].str.cat(cells[1:], sep=",") if cells[1:] else cells[0]
        yield OddCells("`, `".join(sources), "unknown", as_written, len(filled), 0.0)


def far_values(model: "Model", features: pd.DataFrame) -> list[str]:
    """Give a clause for each column with numbers far outside the training range."""
    clauses = []
    for name, use in model.columns.used.items():
        is_embedded = model.inputs.column_of(name) != name
        if not isinstance(use, Numbers) or use.span is None or is_embedded:
            continue
        values = features[name].to_numpy()
        far = values[is_far(values, use, model.encoder.scale[name])]
        if len(far):
            low, high = use.span
            clauses.append(
                f"`{name}` is far outside the training range of {use.shown(low)} to "
                f"{use.shown(high)} in {len(far):,} of {len(values):,} rows (such as "
                f"{use.shown(far[0])})"
            )
    return clauses


def is_far(values: np.ndarray | float, use: Numbers, scale: float) -> np.ndarray | bool:
    """Mark the numbers that are far outside the training range, if that is known."""
    low, high = use.span or (-np.inf, np.inf)
    return (values < low - FAR * scale) | (values > high + FAR * scale)
