"""Tables as CSV, Markdown and LaTeX, in which users' text stays text."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

FORMULA = r"'*[=+\-@\t\r]"  # what a spreadsheet would evaluate
LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
}


def _on_text(frame: pd.DataFrame, change: Callable[[pd.Series], pd.Series]) -> pd.DataFrame:
    frame = frame.copy()
    for name, values in frame.select_dtypes("str").items():
        frame[name] = change(values)
    return frame


def _defuse(text: pd.Series) -> pd.Series:
    risky = text.str.match(FORMULA) & ~text.str.fullmatch(r"[+-][\d.,]*([eE][+-]?\d+)?")
    return text.mask(risky, "'" + text)


def write_csv(
    frame: pd.DataFrame, path: Path, *, exact: bool = False, separator: str = ","
) -> None:
    """Text that looks like a formula gets an apostrophe in front. An undefined number is empty."""
    _on_text(frame.infer_objects(), _defuse).to_csv(
        path,
        sep=separator,
        header=list(_defuse(frame.columns.to_series())),
        index=False,
        float_format=None if exact else "%.6g",
    )


def read_csv(path: Path) -> pd.DataFrame:
    frame = pd.read_csv(path, dtype={"group": str}, keep_default_na=False, na_values=[""])
    return _on_text(frame, lambda text: text.str.replace(f"^'({FORMULA})", r"\1", regex=True))


def number(value: float, digits: int, sign: str = "") -> str:
    return "undefined" if np.isnan(value) else f"{value:{sign}.{digits}f}"


def plus_minus(mean: float, high: float, digits: int, sign: str = "") -> str:
    """A mean with the half-width of its interval, if it has one."""
    return number(mean, digits, sign) + ("" if np.isnan(high) else f" ± {high - mean:.{digits}f}")


def with_change(text: str, change: float, high: float, measure: str = "") -> str:
    """`text`, and in brackets a difference, if there is one. That of an error is in points."""
    scale, digits = (100, 2) if measure == "error" else (1, 3)
    if np.isnan(change):
        return text
    return f"{text} ({plus_minus(scale * change, scale * high, digits, '+')})"


def _lines(frame: pd.DataFrame, escape: Callable[[str], str], separator: str) -> list[str]:
    rows = [frame.columns, *frame.to_numpy()]
    return [separator.join(escape(str(cell)) for cell in row) for row in rows]


def escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|$&~]|\b_|_\b)", r"\\\1", " ".join(text.split()))


def markdown(frame: pd.DataFrame, caption: str) -> str:
    header, *rows = _lines(frame, escape_markdown, " | ")
    lines = [header, " | ".join(["---"] * frame.shape[1]), *rows]
    return "".join(f"| {line} |\n" for line in lines) + f"\n{escape_markdown(caption)}\n"


def write_markdown(table: tuple[pd.DataFrame, str], path: Path) -> None:
    path.write_text(markdown(*table), encoding="utf-8")


def latex(frame: pd.DataFrame, caption: str) -> str:
    """A float that needs booktabs and graphicx. It shrinks if it is wider than the text."""

    def escape(text: str) -> str:
        return text.translate(str.maketrans(LATEX))

    header, *rows = (f"{line} \\\\" for line in _lines(frame, escape, " & "))
    lines = [
        r"\begin{table}",
        r"\centering\small",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * (frame.shape[1] - 1)}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}}",
        rf"\caption{{{escape(caption)}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
