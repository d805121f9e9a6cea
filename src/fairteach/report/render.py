"""Render the files in templates/. A page is one file, with no scripts and no links out."""

import re
from base64 import b64encode
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

TEMPLATES = Environment(
    loader=PackageLoader("fairteach.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters["base64"] = lambda content: b64encode(content).decode()
TEMPLATES.filters["split_code"] = re.compile(r"`([^`]*)`").split
TEMPLATES.filters["split_marks"] = re.compile(r", (?=nearly constant|tolerance missed)").split
TEMPLATES.tests["number_with_interval"] = re.compile(r"[+-]?[\d.]+ [(±]").match


def render(template: str, /, **values: Any) -> str:
    return TEMPLATES.get_template(template).render(values)


def macros(template: str, /, **values: Any) -> Any:
    """A template's macros, as functions that return HTML. They all see `values`."""
    return TEMPLATES.get_template(template).make_module(values)


def document(title: str, body: str) -> str:
    """A page around `body`, which is HTML already."""
    return render("page.html", title=title, body=body)


def gallery(title: str, png: Path) -> str:
    return render("gallery.html", title=title, png=png.read_bytes())


class Captioned(NamedTuple):
    frame: pd.DataFrame
    caption: str
