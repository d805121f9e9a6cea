"""Rows that sum up other rows, as spreadsheets and reports add them.

A word such as Total is not enough to tell one, since it may be a category. The numbers must bear
it out.
"""

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype, is_integer_dtype

from fairteach.data import spelling
from fairteach.data.spelling import TEXT

TOTAL = "totals?|totale|totaal|totaux|sum|summe|summa|suma|som|gesamt|razem|итого|合计|合計|总计"
TOTAL_LABEL = rf"(?i)((.* )?(sub-?|zwischen|gesamt)?({TOTAL})|({TOTAL}) .*) ?:?"
SUMMARY_LABEL = r"(?i)(average|avg|mean|median|count|overall|all|durchschnitt|moyenne) ?:?"
MAX_FOOTER_ROWS = 3
MAX_SUBTOTALS = 2000
CONVINCING_TERMS = 5  # a sum of fewer numbers may be chance, unless there is another sign


def totals_rows(cells: pd.DataFrame) -> list[int]:
    """Find the subtotals among a table's rows, and the totals or averages at its end.

    Parameters
    ----------
    cells : DataFrame
        Each column has a name of its own. It holds stripped text, in which "" is empty, or has a
        type, such as float or datetime.

    Returns
    -------
    list of int
        The rows' index labels, in order.
    """
    cells = _numbers_and_text(cells)
    subtotals = _find_subtotals(cells)
    body = cells.drop(index=subtotals) if subtotals else cells
    footer: list[int] = []
    while len(footer) < MAX_FOOTER_ROWS and len(body) >= 3 and _ends_in_summary(body):
        footer += body.index[-1:].tolist()
        body = body.iloc[:-1]
    if footer and not subtotals:  # the footer may have hidden the pattern
        subtotals = _find_subtotals(body)
    return sorted([*subtotals, *footer])


def _numbers_and_text(cells: pd.DataFrame) -> pd.DataFrame:
    """Turn the columns that hold neither numbers nor text, such as dates, into text."""
    others = cells.columns[~_holds_numbers(cells) & (cells.dtypes != TEXT).to_numpy()]
    if others.empty:
        return cells
    cells = cells.copy(deep=False)
    for name in others:
        cells[name] = cells[name].astype(TEXT).fillna("")
    return cells


def _find_subtotals(cells: pd.DataFrame) -> list[int]:
    """Find the rows that one column labels as totals, if another column bears all of them out."""
    for name in cells.columns[~_holds_numbers(cells)]:
        if not pd.Index(cells[name].unique()).str.contains(TOTAL, case=False).any():  # quicker
            continue
        positions = np.flatnonzero(cells[name].str.fullmatch(TOTAL_LABEL))
        if not 0 < len(positions) <= min(MAX_SUBTOTALS, len(cells) / 2):
            continue
        if any(_has_subtotals_at(column, positions) for _, column in cells.items()):
            return cells.index[positions].tolist()
    return []


def _has_subtotals_at(column: pd.Series, positions: np.ndarray) -> bool:
    """Tell whether each of these cells sums the rows since the one before, or all other rows."""
    numbers = _to_numbers(column)
    ordinary = np.delete(numbers, positions)
    starts = [0, *(positions[:-1] + 1)]
    runs = [numbers[start:end] for start, end in zip(starts, positions, strict=True)]

    # A run of one row proves nothing, unless most runs are longer.
    longer_runs = [run for run in runs if len(_terms(run)) > 1]
    min_terms = 1 if len(longer_runs) >= max(len(runs) / 2, 2) else CONVINCING_TERMS
    for run, position in zip(runs, positions, strict=True):
        total = _number_at(column, position)
        if not (_is_sum(total, run, min_terms) or _is_sum(total, ordinary, CONVINCING_TERMS)):
            return False
    return True


def _ends_in_summary(cells: pd.DataFrame) -> bool:
    """Tell whether the last row sums up the others.

    It needs a label and one more sign of a summary. Without a label, it needs sums that cannot be
    chance.
    """
    above = cells.iloc[:-1]
    last = cells.iloc[-1]
    text = last[~_holds_numbers(cells)].astype(TEXT)
    is_label = text.str.fullmatch(TOTAL_LABEL) | text.str.fullmatch(SUMMARY_LABEL)
    labelled = [name for name, word in text[is_label].items() if not (above[name] == word).any()]
    candidates = _columns_that_end_large(cells)
    if not labelled and candidates.empty:
        return False

    min_terms = 2 if labelled else CONVINCING_TERMS
    summed = [
        name
        for name in candidates
        if _is_sum(_number_at(cells[name], -1), _to_numbers(above[name]), min_terms)
    ]
    empty = [*last.index[last.isna()], *text.index[text == ""]]
    has_gap = any(_is_full(above[name]) for name in empty)  # in an otherwise full column
    if not labelled:
        return len(summed) >= (1 if has_gap else 2)

    if summed:
        return True
    # A person whose rating is Average may lack a value too, but shares words with other rows.
    words = text[np.isnan(_to_numbers(text)) & (text != "") & ~is_label]
    if has_gap and not any((above[name] == word).any() for name, word in words.items()):
        return True
    # The label stands in a column that otherwise holds nothing but numbers.
    return any(np.isfinite(_to_numbers(above[name])).all() for name in labelled)


def _columns_that_end_large(cells: pd.DataFrame) -> pd.Index:
    """Name the columns whose last number exceeds their first ones. No other is worth summing."""
    n_first = min(20 + 2000 // cells.shape[1], len(cells) - 1)
    sample = cells.iloc[[-1, *range(n_first)]]
    is_numeric = _holds_numbers(cells)
    numbers = np.empty(sample.shape)
    numbers[:, is_numeric] = sample.loc[:, is_numeric].astype(float)
    text = sample.loc[:, ~is_numeric].to_numpy(object)
    numbers[:, ~is_numeric] = _to_numbers(pd.Series(text.ravel(), dtype=TEXT)).reshape(text.shape)
    sizes = np.abs(_summable(numbers))
    return cells.columns[sizes[0] > np.fmax.reduce(sizes[1:])]


def _is_sum(total: float, numbers: np.ndarray, min_terms: int) -> bool:
    """Tell whether enough numbers add up to `total`, within the rounding of what is shown."""
    terms = _terms(numbers)
    if len(terms) < min_terms:
        return False
    has_fractions = (terms % 1).any()
    tolerance = 1e-4 * abs(total) if has_fractions else 0
    return bool(abs(terms.sum() - total) <= tolerance)


def _terms(numbers: np.ndarray) -> np.ndarray:
    return numbers[np.isfinite(numbers) & (numbers != 0)]


def _is_full(column: pd.Series) -> bool:
    if column.dtype == TEXT:
        return bool((column != "").all())
    return bool(column.notna().all())


def _holds_numbers(cells: pd.DataFrame) -> np.ndarray:
    """Mark the columns that have a type of number."""
    return np.array([is_float_dtype(each) or is_integer_dtype(each) for each in cells.dtypes], bool)


def _number_at(column: pd.Series, position: int) -> float:
    """Read one cell on its own: a total may have another decimal mark than the rest suggests."""
    return _to_numbers(column.iloc[[position]])[0]


def _to_numbers(column: pd.Series) -> np.ndarray:
    """Read text with the decimal mark that suits most cells. What is no number is NaN."""
    if column.dtype != TEXT:
        return _summable(column.to_numpy(float, na_value=np.nan))
    spellings = spelling.bare(pd.Index(column))
    marks = spelling.sure_marks(spellings) or ["."]
    return _summable(spelling.digits_of(spellings, marks[0]).astype(float).to_numpy())


def _summable(numbers: np.ndarray) -> np.ndarray:
    """Replace by NaN the numbers that are so large that their sum could overflow."""
    return np.where(np.abs(numbers) < 1e150, numbers, np.nan)
