"""Rows that sum up other rows, as spreadsheets and reports add them."""

import numpy as np
import pandas as pd

from fairteach.data.tabular import spelling

TOTAL = "totals?|totale|totaal|totaux|sum|summe|summa|suma|som|gesamt|razem|итого|合计|合計|总计"
SUBTOTAL = rf"(?i)((.* )?(sub-?|zwischen|gesamt)?({TOTAL})|({TOTAL}) .*) ?:?"
SUMMARY = r"(?i)(average|avg|mean|median|count|overall|all|durchschnitt|moyenne) ?:?"
FOOTER, MAX_SUBTOTALS = 3, 2000  # rows


def totals_rows(cells: pd.DataFrame) -> list[int]:
    """Their positions. A word such as Total is not enough, since it may be a category."""
    labelled = _subtotals(cells)
    body = rest = cells.drop(index=labelled) if labelled else cells
    for _ in range(FOOTER):
        if len(body) < 3 or not _sums_up(body.iloc[-1], body.iloc[:-1]):
            break
        body = body.iloc[:-1]
    footer = rest.index[len(body) :].tolist()
    if footer and not labelled:  # the footer may have hidden the pattern
        labelled = _subtotals(body)
    return sorted([*labelled, *footer])


def _sums_up(last: pd.Series, above: pd.DataFrame) -> bool:
    """A label and one more sign of a summary, or without a label, sums that cannot be chance."""
    words = last[last.str.fullmatch(SUBTOTAL) | last.str.fullmatch(SUMMARY)]
    labels = [name for name, word in words.items() if not (above[name] == word).any()]
    # Only a number that is larger than the first ones above it is worth summing a column for.
    first = np.vstack([last, above.head(20 + 2000 // len(last))])
    sizes = np.abs(_numbers(pd.Series(first.ravel(), dtype="str"))).reshape(first.shape)
    large = last.index[sizes[0] > np.fmax.reduce(sizes[1:])]
    if not labels and large.empty:
        return False
    least = 2 if labels else 5
    sums = sum(_is_sum(last[name], _numbers(above[name]), least) for name in large)
    gap = any((above[name] != "").all() for name in last.index[last == ""])
    if not labels:
        return sums + gap >= 2 and sums > 0
    # A person whose rating is Average may lack a value too, but shares words with other rows.
    others = last[np.isnan(_numbers(last)) & (last != "")].drop(words.index)
    gap = gap and not any((above[name] == word).any() for name, word in others.items())
    return sums > 0 or gap or any(not np.isnan(_numbers(above[name])).any() for name in labels)


def _subtotals(cells: pd.DataFrame) -> list[int]:
    """Labelled rows, if each sums up the rows since the one before, or else all the others."""
    for _, column in cells.items():
        if not column.str.contains(TOTAL, case=False).any():
            continue
        places = np.flatnonzero(column.str.fullmatch(SUBTOTAL))
        if not 0 < len(places) <= min(MAX_SUBTOTALS, len(cells) / 2):
            continue
        starts = [0, *places[:-1] + 1]
        for _, other in cells.items():
            numbers = _numbers(other)
            ordinary = np.delete(numbers, places)
            runs = [numbers[start:place] for start, place in zip(starts, places, strict=True)]
            # A run of one row proves nothing, unless most runs are longer.
            longer = sum(np.count_nonzero(np.nan_to_num(run)) > 1 for run in runs)
            least = 1 if longer >= max(len(runs) / 2, 2) else 5
            if all(
                _is_sum(other.iloc[place], run, least) or _is_sum(other.iloc[place], ordinary, 5)
                for run, place in zip(runs, places, strict=True)
            ):
                return cells.index[places].tolist()
    return []


def _is_sum(cell: str, numbers: np.ndarray, least: int) -> bool:
    """Of at least that many terms, and to within the rounding of what is shown."""
    terms = numbers[np.isfinite(numbers) & (numbers != 0)]
    if len(terms) < least:
        return False
    total = _numbers(pd.Series([cell]))[0]
    return bool(abs(terms.sum() - total) <= (1e-4 * abs(total) if (terms % 1).any() else 0))


def _numbers(cells: pd.Series) -> np.ndarray:
    """With whichever decimal mark suits most cells. NaN where a cell is no number."""
    spelt = spelling.bare(pd.Index(cells))
    mark = [*spelling.sure_marks(spelt), "."][0]
    numbers = spelling.digits_of(spelt, mark).astype(float).to_numpy()
    return np.where(np.abs(numbers) < 1e150, numbers, np.nan)
