"""Hashes that tell when a stored result is out of date."""

import ast
import hashlib
import json
import re
from functools import cache
from pathlib import Path

from fairteach.locations import PACKAGE


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def text_hash(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]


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
        if name not in modules and path.is_file():
            modules[name], imports = _parse(path.read_text(encoding="utf-8"))
            pending += imports
    return text_hash(code, *(modules[name] for name in sorted(modules)))


@cache
def step_hash(step: str) -> str:
    return code_hash(f"import fairteach.steps.__main__, fairteach.steps.{step}")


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


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


@cache
def _parse(source: str) -> tuple[str, tuple[str, ...]]:
    """The code in a normal form, and every name that may be a module it imports."""
    tree = _WithoutDocstrings().visit(ast.parse(source))
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
    return ast.unparse(tree), tuple(name for name in names if name.startswith("fairteach."))
