"""One report of sections, for the terminal, a page, a notebook, JSON, Markdown and LaTeX."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from fairteach.report.blocks import (
    Block,
    Folded,
    Picture,
    described,
    in_latex,
    in_markdown,
    spans,
)
from fairteach.report.text import for_terminal

TEMPLATES = Environment(
    loader=PackageLoader("fairteach.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters["kind"] = lambda block: type(block).__name__
TEMPLATES.filters["spans"] = spans
TEMPLATES.filters["split_marks"] = re.compile(r", (?=nearly constant|tolerance missed)").split
TEMPLATES.tests["number_with_interval"] = re.compile(r"[+-]?[\d.]+ [(±]").match


@dataclass(frozen=True)
class Section:
    """Some blocks under a heading.

    Parameters
    ----------
    title : str
        The heading. Without one, the blocks follow on from what is above.
    blocks : sequence of blocks
        From `fairteach.report.blocks`. A section with none is left out.
    detail : bool
        Whether it is only for a reader who wants more. A page folds it away under its title, and
        the terminal prints it only if it is verbose.
    only : {"page", "terminal"}, optional
        Keeps it to the documents (HTML, Markdown, LaTeX, JSON), as for an introduction, or to the
        terminal.
    """

    title: str
    blocks: Sequence[Block]
    detail: bool = False
    only: Literal["page", "terminal"] | None = None


@dataclass(frozen=True, repr=False)
class Report:
    """What a command or a function has to say, in any format.

    Parameters
    ----------
    title : str
        The main heading, which may be empty. The terminal does not print it.
    sections : sequence of Section
        In the order of the page.
    data : mapping, optional
        The numbers behind the words. They are what `to_json` gives.
    """

    title: str
    sections: Sequence[Section]
    data: Mapping[str, Any] | None = None

    def to_text(self, verbose: bool = False) -> str:
        """Return what the terminal shows: the answer and, if it is `verbose`, the detail too.

        Pictures and folded blocks are left out.
        """
        parts = []
        for section in self.sections:
            if section.only == "page" or (section.detail and not verbose):
                continue
            blocks = [each for each in section.blocks if not isinstance(each, Picture | Folded)]
            lines = [text for block in blocks if (text := block.to_text())]
            if lines:
                parts.append("\n".join(filter(None, [for_terminal(section.title), *lines])))
        return "\n\n".join(parts)

    def to_html(self) -> str:
        """Return a whole page. It is one file, with no scripts."""
        page = as_page(self.title, self.to_html_fragment())
        return page.encode(errors="replace").decode()  # a file's name need not be valid text

    def to_html_fragment(self, level: int = 2) -> str:
        """Return HTML for a part of a page, with the sections' headings at that `level`."""
        return str(_template().body(self.title, self._in_documents(), level))

    def to_markdown(self) -> str:
        """Return the report in Markdown."""
        parts = [f"# {in_markdown(self.title)}\n"] if self.title else []
        for section in self._in_documents():
            if section.title:
                parts.append(f"## {in_markdown(section.title)}\n")
            parts += [block.to_markdown() for block in section.blocks]
        return "\n".join(parts)

    def to_latex(self) -> str:
        """Return LaTeX for the body of a document that loads booktabs and graphicx."""
        parts = [f"\\section*{{{in_latex(self.title)}}}\n"] if self.title else []
        for section in self._in_documents():
            if section.title:
                parts.append(f"\\subsection*{{{in_latex(section.title)}}}\n")
            parts += [block.to_latex() for block in section.blocks]
        return "\n".join(parts)

    def to_json(self) -> str:
        """Return `data` as JSON or, if there is none, the sections.

        An undefined number is null, and an infinite one is the text "inf".
        """
        content = self.data
        if content is None:
            sections = [
                {"title": section.title, "blocks": [described(block) for block in section.blocks]}
                for section in self._in_documents()
            ]
            content = {"title": self.title, "sections": sections}
        return json.dumps(for_json(content), indent=2, allow_nan=False)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html_fragment()

    def _in_documents(self) -> list[Section]:
        return [each for each in self.sections if each.blocks and each.only != "terminal"]


def as_page(title: str, body: str) -> str:
    """Put the head and the styles of a page around `body`, which is HTML already."""
    return str(_template().page(title, body))


def _template() -> Any:
    return TEMPLATES.get_template("report.html").module


def for_json(value: Any) -> Any:
    """Replace, at any depth, what JSON cannot hold."""
    if isinstance(value, Mapping):
        return {key: for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [for_json(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
