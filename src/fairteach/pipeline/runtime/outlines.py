"""Reduce a Python file to hashes of what it runs, and to the names that each of its parts uses.

Nothing is imported for that. Comments, docstrings, formatting and the version of Python do not
count, or a colleague who pulls the results would train everything again.
"""

import ast
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from fairteach.data.storage import file_hash, text_hash
from fairteach.pipeline.project import PACKAGE

CACHE = PACKAGE / "__pycache__" / "outlines"
PARSER_HASH = file_hash(Path(__file__))
ON_IMPORT = "<import>"
"""The definition that holds the statements which define no name, and so may affect any."""
DISPLAY_METHODS = ("_repr_html_", "_repr_mimebundle_")
"""Only a notebook calls these."""

Function = ast.FunctionDef | ast.AsyncFunctionDef
Aliases = dict[str, list[str]]
"""For each name that imports bind, the full names that it may stand for."""


class Outline(NamedTuple):
    """What fingerprints need of one file. A definition is all that gives a global its value."""

    file_hash: str
    imports: list[str]
    """Every name that may be a module which it imports, anywhere."""
    hashes: dict[str, str]
    """Of each definition."""
    uses: dict[str, list[str]]
    """For each definition, the full dotted names of the globals and imports in it."""


@cache
def outline(source: bytes, module: str = "", package: str = "") -> Outline:
    """Outline the source of `module`, whose relative imports start from `package`.

    Parsing all of ours takes seconds, so the answers are kept beside the bytecode.
    """
    key = f"{PARSER_HASH} {module} {package}\0".encode() + source
    cached = CACHE / hashlib.sha256(key).hexdigest()
    with suppress(OSError, ValueError):
        return Outline(*json.loads(cached.read_bytes()))
    result = _outline(ast.parse(source), module, package)
    with suppress(OSError):  # an installed package may be read-only
        CACHE.mkdir(parents=True, exist_ok=True)
        cached.write_text(json.dumps(result))
    return result


def _outline(tree: ast.Module, module: str, package: str) -> Outline:
    statements = [node for node in tree.body if not _is_inert(node, tree)]
    imported = _aliases([node for node in statements if not _is_scope(node)], package)
    defined = {name for node in statements for name in _bound_names(node)}
    borrowed = _borrowed_names(statements, defined)
    parts = defaultdict(list)
    uses = defaultdict(set, {name: set(targets) for name, targets in imported.items()})
    for node in statements:
        if isinstance(node, ast.Import | ast.ImportFrom):
            continue
        inner = _aliases([node], package)
        used = set()
        for first, *rest in _dotted_names(node, frozenset()):
            targets = [*inner.get(first, []), *imported.get(first, [])]
            if first in defined:
                targets.append(f"{module}.{first}")
            used |= {".".join([target, *rest]) for target in targets}
        for name in _affected_names(node, defined, borrowed):
            parts[name].append(_hash(node))
            uses[name] |= used

    sorted_uses = {name: sorted(names) for name, names in uses.items()}
    hashes = {name: text_hash(*parts[name], *names) for name, names in sorted_uses.items()}
    return Outline(_hash(tree), _imports(tree, package), hashes, sorted_uses)


def _is_scope(node: ast.AST) -> bool:
    return isinstance(node, Function | ast.ClassDef)


def _bound_names(statement: ast.stmt) -> set[str]:
    """Give the globals to which a top-level statement may assign."""
    if isinstance(statement, Function | ast.ClassDef):
        return {statement.name}
    names = set()
    for node in ast.walk(statement):
        if isinstance(node, Function | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    return names


def _borrowed_names(statements: list[ast.stmt], defined: set[str]) -> set[str]:
    """Give the globals that are made from imports alone, such as `jit = njit(cache=True)`."""
    names = set()
    for statement in statements:
        if isinstance(statement, ast.Assign):
            sources = {first for first, *_ in _dotted_names(statement.value, frozenset())}
            if not sources & defined:
                names |= _bound_names(statement)
    return names


def _affected_names(statement: ast.stmt, defined: set[str], borrowed: set[str]) -> set[str]:
    """Give the definitions that a top-level statement is a part of."""
    names = _bound_names(statement)
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            # One of the module's own decorators may put it in a registry.
            for decorator in statement.decorator_list:
                is_borrowed = isinstance(decorator, ast.Name) and decorator.id in borrowed
                if _root_name(decorator) in defined and not is_borrowed:
                    names.add(ON_IMPORT)
        case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
            names.add("__main__")
        case (
            ast.Assign(targets=[target])
            | ast.AnnAssign(target=target)
            | ast.AugAssign(target=target)
        ):
            if isinstance(target, ast.Attribute | ast.Subscript):
                changed = _root_name(target)
                names.add(changed if changed in defined else ON_IMPORT)
        case _:
            names.add(ON_IMPORT)
    return names


def _root_name(node: ast.expr) -> str:
    """Give `a` for `a.b[c](d)`."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=inner) | ast.Subscript(value=inner) | ast.Call(func=inner):
            return _root_name(inner)
    return ""


def _dotted_names(node: ast.AST, parameters: frozenset[str]) -> Iterator[list[str]]:
    """Yield `[a, b, c]` for each `a.b.c`, unless `a` is a parameter of an enclosing function."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    if isinstance(node, ast.Name):
        if node.id not in parameters:
            yield [node.id, *attributes]
        return
    body: list[ast.stmt] = []
    in_body = parameters
    if isinstance(node, Function):
        if node.name in DISPLAY_METHODS:
            return
        body = node.body
        in_body |= {arg.arg for arg in ast.walk(node.args) if isinstance(arg, ast.arg)}
    for child in ast.iter_child_nodes(node):
        yield from _dotted_names(child, in_body if child in body else parameters)


def _aliases(statements: list[ast.stmt], package: str) -> Aliases:
    aliases = defaultdict(list)
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                aliases[alias.asname or top].append(alias.name if alias.asname else top)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                target = f"{_source_module(node, package)}.{alias.name}"
                aliases[alias.asname or alias.name].append(target)
    return aliases


def _imports(tree: ast.Module, package: str) -> list[str]:
    names = []
    for node in _tokens(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = _source_module(node, package)
            names.append(module)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return names


def _source_module(node: ast.ImportFrom, package: str) -> str:
    above = package.rsplit(".", node.level - 1)[0] if node.level else ""
    return ".".join(filter(None, [above, node.module]))


def _hash(tree: ast.AST) -> str:
    words = [
        type(token).__name__ if isinstance(token, ast.AST) else ascii(token)
        for token in _tokens(tree)
    ]
    return text_hash(*words)


def _tokens(tree: ast.AST) -> Iterator[object]:
    """Yield each node, then its fields' names and values, and an end mark.

    `ast.dump` and `ast.unparse` differ between versions of Python. So do the empty fields of a
    node and the empty parts of an f-string, which are left out.
    """
    pending: list[object] = [tree]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.Constant):
            yield node.value
        elif isinstance(node, ast.AST):
            pending.append(")")
            for name, value in ast.iter_fields(node):
                if value is None:
                    continue
                items = value if isinstance(value, list) else [value]
                items = [item for item in items if not _is_inert(item, node)]
                if items:
                    pending += [*items, name]


def _is_inert(node: object, parent: ast.AST) -> bool:
    match node:
        case ast.Expr(value=ast.Constant()) | ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=[]):
            return True
        case ast.Constant(value=""):
            return isinstance(parent, ast.JoinedStr)
    return False
