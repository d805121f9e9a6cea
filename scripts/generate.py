"""Write the files that follow from the source: params.yaml, and docs/api.md from the docstrings."""

import inspect
import re
from typing import Any

import fairteach
from fairteach.pipeline.config.loading import template
from fairteach.pipeline.project import ROOT

HEADER = "# Python API\n\n`make generated` writes this page from the docstrings.\n"
SECTION = re.compile(r"(?m)^(\w[\w ]*)\n-{3,}\n")
LISTS = ("Parameters", "Attributes", "Returns", "Raises", "Warns")


def signature(name: str, item: Any) -> str:
    bare = [p.replace(annotation=p.empty) for p in inspect.signature(item).parameters.values()]
    return f"```python\nfairteach.{name}{inspect.Signature(bare)}\n```\n"


def section(title: str, text: str) -> str:
    """A section in NumPy's style, as Markdown."""
    if title in LISTS:
        entries = (entry.partition("\n") for entry in re.split(r"\n(?=\S)", text.strip()))
        text = "\n".join(f"- `{head}`: {' '.join(rest.split())}" for head, _, rest in entries)
    text = re.sub(r"(?m)^>>> .*\n(.+\n)*", r"```pycon\n\g<0>```\n", text.strip() + "\n")
    return f"### {title}\n\n{text}"


def api_page() -> str:
    parts = [HEADER]
    for name in fairteach.__all__:
        item = getattr(fairteach, name)
        summary, *sections = SECTION.split(inspect.cleandoc(item.__doc__))
        parts += [f"## `{name}`\n", signature(name, item), summary.strip() + "\n"]
        parts += map(section, sections[::2], sections[1::2])
    return "\n".join(parts).replace("::\n", ":\n")


if __name__ == "__main__":
    (ROOT / "docs" / "api.md").write_text(api_page(), encoding="utf-8")
    (ROOT / "params.yaml").write_text(template(), encoding="utf-8")
