"""Hashes that tell when a stored result is out of date."""

import ast
import json
import re
from collections.abc import Iterator
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from itertools import product
from pathlib import Path

from fairteach.data.checksums import file_hash, text_hash
from fairteach.pipeline.locations import PACKAGE


def code_hash(source: str) -> str:
    """A hash of `source` and all that it imports from this package, however indirectly.

    Comments, docstrings and formatting do not count.
    """
    code, pending = _parse(source)
    modules: dict[str, str] = {}
    while pending:
        name, *rest = pending
        pending = tuple(rest)
        path = PACKAGE.parent / f"{name.replace('.', '/')}.py"
        if name.startswith("fairteach.") and name not in modules and path.is_file():
            modules[name], imports = _parse(path.read_text(encoding="utf-8"))
            pending += imports
    return text_hash(code, *(modules[name] for name in sorted(modules)))


@cache
def step_hash(step: str) -> str:
    return code_hash(f"import fairteach.pipeline.__main__, fairteach.pipeline.steps.{step}")


def method_files(module: str, home: Path) -> list[Path]:
    """A module's file, with all that it imports from its own package or from `home`.

    Of an installed package it is every file. The list is empty if the module is not found.
    """
    top = module.partition(".")[0]
    spec = find_spec(top) or PathFinder.find_spec(top, [str(home)])
    places = [*(spec.submodule_search_locations or filter(None, [spec.origin]))] if spec else []
    if not places:
        return []
    if "site-packages" in (place := Path(places[0])).parts:
        return sorted(place.rglob("*.py")) or [place]
    files: set[Path] = set()
    pending = [module]
    while pending:
        parts = pending.pop().split(".")
        for root, length in product([place.parent, home], range(1, len(parts) + 1)):
            stem = root.joinpath(*parts[:length])
            for path in (stem / "__init__.py", stem.with_suffix(".py")):
                if path.is_file() and path not in files and path != PACKAGE / "__init__.py":
                    files.add(path)
                    package = ".".join(path.parent.relative_to(root).parts)
                    pending += _parse(path.read_bytes(), package)[1]
    return sorted(files)


def source_hash(files: list[Path]) -> str:
    return text_hash(
        *(file_hash(p) if "site-packages" in p.parts else _parse(p.read_bytes())[0] for p in files)
    )


def notebook_hash(path: Path) -> str:
    """A hash of a notebook's cells and of the code that they import. Outputs do not count."""
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    sources = ["".join(cell["source"]) for cell in cells]
    imports = re.findall(
        r"^(?:from fairteach\S* import (?:\([^)]*\)|.*)|import fairteach.*)",
        "\n".join(sources),
        re.M,
    )
    return text_hash(*sources, code_hash("\n".join(imports)))


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """All below `node`. Docstrings are removed on the way."""
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        block = getattr(node, field, [])
        block[:] = [
            s for s in block if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))
        ]
        for statement in block:
            yield statement
            yield from _statements(statement)


@cache
def _parse(source: str | bytes, package: str = "") -> tuple[str, tuple[str, ...]]:
    """The code in a normal form, and every name that may be a module it imports."""
    tree = ast.parse(source)
    names = []
    for node in _statements(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else ""
            module = ".".join(filter(None, [above, node.module]))
            names += [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return ast.unparse(tree), tuple(names)
