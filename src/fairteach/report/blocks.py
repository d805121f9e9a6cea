"""The blocks that a report is made of, each of which can write itself as text.

A block holds words and never markup, so a user's text stays text in every format. There are two
exceptions. In a string, a name between `backticks` is set as code. And wherever a block takes
`Text`, it also takes a list of strings and `Span`s, for the odd link or bold word.

This module knows no template, so what only writes a table does not depend on the look of a page.
"""

import re
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from fairteach.report.text import escape_latex, escape_markdown, for_terminal


@dataclass(frozen=True)
class Span:
    """A few words in one style. With a `link`, they lead to that address."""

    words: str
    style: Literal["plain", "code", "bold", "italic", "good", "bad"] = "plain"
    link: str | None = None

    def to_markdown(self) -> str:
        """Return the words in Markdown."""
        words = re.sub(r"\s+", " ", self.words)
        if not words.strip():
            return words
        if self.style == "code" and "`" not in words:
            marked = f"`{words}`"
        else:
            marks = {"bold": "**", "good": "**", "bad": "**", "italic": "*"}.get(self.style, "")
            marked = words.replace(words.strip(), marks + escape_markdown(words) + marks)
        return f"[{marked}](<{self.link}>)" if self.link else marked

    def to_latex(self) -> str:
        """Return the words in LaTeX. A link keeps its words only."""
        words = escape_latex(self.words)
        if self.style == "plain":
            return words
        command = {"code": "texttt", "italic": "emph"}.get(self.style, "textbf")
        return rf"\{command}{{{words}}}"


Text = str | Sequence[str | Span]


def spans(text: Text) -> list[Span]:
    """Split a text into spans, with each name in backticks as code."""
    pieces = []
    for part in [text] if isinstance(text, str) else text:
        if isinstance(part, Span):
            pieces.append(part)
            continue
        for position, words in enumerate(re.split(r"`([^`]*)`", part)):
            pieces.append(Span(words, "code" if position % 2 else "plain"))
    return pieces


def plain(text: Text) -> str:
    """Return a text without its styles, and with code between backticks."""
    return "".join(f"`{s.words}`" if s.style == "code" else s.words for s in spans(text))


def in_markdown(text: Text) -> str:
    """Return a text as one line of Markdown that starts no heading and no list."""
    line = "".join(span.to_markdown() for span in spans(text)).strip()
    return re.sub(r"^(\d+(?=[.)] )|(?=[#+-]))", r"\1\\", line)


def in_latex(text: Text) -> str:
    """Return a text as one line of LaTeX."""
    return "".join(span.to_latex() for span in spans(text))


@dataclass(frozen=True)
class Paragraph:
    """One or more sentences."""

    text: Text

    def to_text(self) -> str:
        """Return one line for the terminal."""
        return for_terminal(plain(self.text))

    def to_markdown(self) -> str:
        """Return the paragraph in Markdown."""
        return in_markdown(self.text) + "\n"

    def to_latex(self) -> str:
        """Return the paragraph in LaTeX."""
        return in_latex(self.text) + "\n"

    def to_dict(self) -> dict[str, Any]:
        """Return the content for JSON."""
        return {"text": plain(self.text)}


@dataclass(frozen=True)
class Headline(Paragraph):
    """A finding, in bold. A page colours it if it is `good` or `bad` news."""

    tone: Literal["good", "bad"] | None = None

    def to_markdown(self) -> str:
        """Return the headline in Markdown."""
        return f"**{in_markdown(self.text)}**\n"

    def to_latex(self) -> str:
        """Return the headline in LaTeX."""
        return rf"\textbf{{{in_latex(self.text)}}}" + "\n"


@dataclass(frozen=True)
class Note(Paragraph):
    """An assumption or a warning, which a page sets in a box."""

    def to_markdown(self) -> str:
        """Return the note as a quotation in Markdown."""
        return f"> {in_markdown(self.text)}\n"


@dataclass(frozen=True)
class Bullets:
    """A list. The terminal prints each item as a line."""

    items: Sequence[Text]

    def to_text(self) -> str:
        """Return a line for each item."""
        return "\n".join(for_terminal(plain(item)) for item in self.items)

    def to_markdown(self) -> str:
        """Return the list in Markdown."""
        return "".join(f"- {in_markdown(item)}\n" for item in self.items)

    def to_latex(self) -> str:
        """Return the list in LaTeX, which allows no empty one."""
        if not self.items:
            return ""
        items = "".join(f"\\item {in_latex(item)}\n" for item in self.items)
        return f"\\begin{{itemize}}\n{items}\\end{{itemize}}\n"

    def to_dict(self) -> dict[str, Any]:
        """Return the content for JSON."""
        return {"items": [plain(item) for item in self.items]}


@dataclass(frozen=True, eq=False)
class TextTable:
    """A table whose cells are ready to be read.

    Parameters
    ----------
    frame : DataFrame
        The cells. Its index is not shown.
    caption : str
        What the table shows. The terminal leaves it out.
    wide_columns : sequence of str
        Columns of explanation, which the terminal leaves out so that the table fits.
    """

    frame: pd.DataFrame
    caption: str = ""
    wide_columns: Sequence[str] = ()

    def to_text(self) -> str:
        """Return the cells in aligned columns."""
        rows = _cells(self.frame.drop(columns=list(self.wide_columns)), for_terminal)
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  " + "  ".join(map(str.ljust, row, widths)) for row in rows]
        return "\n".join(line.rstrip() for line in lines)

    def to_markdown(self) -> str:
        """Return the table in Markdown, with the caption under it."""
        header, *rows = _cells(self.frame, escape_markdown)
        rule = ["---"] * len(header)
        table = "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])
        return f"{table}\n{in_markdown(self.caption)}\n"

    def to_latex(self) -> str:
        """Return a float that needs booktabs and graphicx. It shrinks to the width of the text."""
        rows = [" & ".join(row) + r" \\" for row in _cells(self.frame, escape_latex)]
        alignment = "l" + "r" * (self.frame.shape[1] - 1)
        lines = [
            r"\begin{table}",
            r"\centering\small",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            rows[0],
            r"\midrule",
            *rows[1:],
            r"\bottomrule",
            r"\end{tabular}}",
            rf"\caption{{{in_latex(self.caption)}}}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def to_dict(self) -> dict[str, Any]:
        """Return the content for JSON."""
        header, *rows = _cells(self.frame, str)
        return {"columns": header, "rows": rows, "caption": self.caption}


def _cells(frame: pd.DataFrame, escape: Callable[[str], str]) -> list[list[str]]:
    """Return the header and then each row, with every cell escaped."""
    rows = [frame.columns, *frame.to_numpy()]
    return [[escape(str(cell)) for cell in row] for row in rows]


@dataclass(frozen=True)
class Picture:
    """A figure. Only a page shows it, and the other formats give its `description`.

    `image` is the text of an SVG, the bytes of a PNG, or a function that draws either. With a
    function, a command that only prints does not wait for the drawing. Pictures of `half` a page's
    width stand side by side where there is room.
    """

    image: str | bytes | Callable[[], str | bytes]
    description: str
    half: bool = False

    def to_data_uri(self) -> str:
        """Return the image as an address that holds it, so that a page is one file."""
        image = self.image() if callable(self.image) else self.image
        if isinstance(image, str):
            return f"data:image/svg+xml;base64,{b64encode(image.encode()).decode()}"
        return f"data:image/png;base64,{b64encode(image).decode()}"

    def to_markdown(self) -> str:
        """Return the description in Markdown."""
        return f"*Figure: {in_markdown(self.description)}*\n"

    def to_latex(self) -> str:
        """Return the description in LaTeX."""
        return rf"\emph{{Figure: {in_latex(self.description)}}}" + "\n"

    def to_dict(self) -> dict[str, Any]:
        """Return the description for JSON."""
        return {"description": self.description}


@dataclass(frozen=True)
class Folded:
    """Blocks that a page hides until `summary` is clicked, and that the terminal leaves out."""

    summary: str
    blocks: Sequence["Block"]

    def to_markdown(self) -> str:
        """Return the summary and the blocks in Markdown."""
        return "\n".join(block.to_markdown() for block in self._unfolded())

    def to_latex(self) -> str:
        """Return the summary and the blocks in LaTeX."""
        return "\n".join(block.to_latex() for block in self._unfolded())

    def to_dict(self) -> dict[str, Any]:
        """Return the content for JSON."""
        return {"summary": self.summary, "blocks": [described(block) for block in self.blocks]}

    def _unfolded(self) -> list["Block"]:
        return [Headline(self.summary), *self.blocks]


Block = Paragraph | Headline | Note | Bullets | TextTable | Picture | Folded


def described(block: Block) -> dict[str, Any]:
    """Return a block's kind and content, for JSON."""
    return {"kind": type(block).__name__, **block.to_dict()}
