"""Hashes of code, which tell when a stored result is out of date.

Our own code counts by definition: a step's hash covers its function, and the functions, classes
and constants that it names, however indirectly. A user's code counts by file, since it may do
anything. Nothing is imported to be hashed. Comments, docstrings, formatting and the version of
Python do not count, or a colleague who pulls the results would train everything again.
"""

import ast
import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from fairteach import HOMES
from fairteach.data.storage import file_hash, text_hash
from fairteach.pipeline.project import PACKAGE

STEPS = PACKAGE / "pipeline" / "steps"
RUNNER = "fairteach.pipeline.__main__.main"
BOOKKEEPING = tuple(
    f"fairteach.pipeline.runtime.{name}"
    for name in ("fingerprints.", "runner.start_logging", "runner.write_benchmark")
)
"""What the runner uses that can change no result."""
RESULT_STAGES = ("data", "generator", "quality", "teachers", "students", "methods", "flips")
NOTEBOOK_IMPORT = re.compile(
    r"(?m)^(?:from fairteach\S* import (?:\([^)]*\)|.*)|import fairteach.*)"
)
CACHE = PACKAGE / "__pycache__" / "fingerprints"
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
def step_hash(*steps: str) -> str:
    """Hash the code of some steps, such as `data.split`, and that of their runner."""
    return code_hash([RUNNER, *(f"fairteach.pipeline.steps.{step}" for step in steps)])


def results_hash() -> str:
    """Hash the code of all steps from the raw files to the tables."""
    steps = [step for step in all_steps() if step.partition(".")[0] in RESULT_STAGES]
    others = ("quality.draw_faces", "flips.trace_", "flips.compare_")
    steps = [step for step in steps if not step.startswith(others)]
    return step_hash(*steps, "tables.gather_seeds", "tables.write_results")


def all_steps() -> list[str]:
    """List the steps, each as `stage.function`."""
    stages = sorted(path.stem for path in STEPS.glob("[!_]*.py"))
    return [f"{stage}.{name}" for stage in stages for name in _step_functions(stage)]


def step_settings(step: str) -> list[str]:
    """List the parameters of a step that are not files. Importing it would take seconds."""
    stage, _, name = step.partition(".")
    parameters = _step_functions(stage)[name].args.args
    return [parameter.arg for parameter in parameters if "Path" not in ast.unparse(parameter)]


@cache
def _step_functions(stage: str) -> dict[str, ast.FunctionDef]:
    tree = ast.parse((STEPS / f"{stage}.py").read_bytes())
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    return {node.name: node for node in functions if not node.name.startswith("_")}


def code_hash(names: Iterable[str], root: Path = PACKAGE.parent) -> str:
    """Hash the definitions with these full names, and all that they use from the folder `root`."""
    used = used_code(names, root)
    return text_hash(*(f"{name} {used[name]}" for name in sorted(used)))


def used_code(names: Iterable[str], root: Path = PACKAGE.parent) -> dict[str, str]:
    """Find all under `root` that some definitions use, themselves included.

    Parameters
    ----------
    names : iterable of str
        Full dotted names. That of a module stands for all of its definitions.
    root : Path
        The folder that holds the package. Other libraries are not followed, even if they are in it.

    Returns
    -------
    dict
        The hash of each definition, by its full name. If any of them uses Jinja, that of each
        template too, by its path.
    """
    hashes = {}
    seen = set()
    pending = list(names)
    packages = {name.partition(".")[0] for name in pending}
    while pending:
        name = _at_home(pending.pop())
        if name in seen or name.startswith(BOOKKEEPING):
            continue
        seen.add(name)
        if name.partition(".")[0] not in packages:
            continue
        module, attribute = _split_name(name, root)
        if not module:
            continue
        parts = _module_outline(module, root)
        if attribute in parts.hashes or attribute == ON_IMPORT:
            wanted = parts.hashes.keys() & {attribute, ON_IMPORT}
        else:  # the module itself is used, in some way that cannot be followed
            wanted = set(parts.hashes)
        for definition in wanted:
            hashes[f"{module}.{definition}"] = parts.hashes[definition]
            pending += parts.uses[definition]
        if "." in module:
            pending.append(f"{module.rpartition('.')[0]}.{ON_IMPORT}")

    if any(name.partition(".")[0] == "jinja2" for name in seen):
        hashes |= {path.relative_to(root).as_posix(): file_hash(path) for path in _templates(root)}
    return hashes


def _at_home(name: str) -> str:
    """Give an export of the package, which is imported on first use, the name of its definition."""
    package, _, rest = name.partition(".")
    home = HOMES.get(rest.partition(".")[0]) if package == "fairteach" else None
    return f"{package}.{home}.{rest}" if home else name


@cache
def _split_name(name: str, root: Path) -> tuple[str, str]:
    """Split a dotted name into its module under `root`, if it has one, and the word after that."""
    module = ""
    for word in name.split("."):
        longer = f"{module}.{word}" if module else word
        if not _module_file(longer, root):
            return module, word
        module = longer
    return module, ""


@cache
def _module_outline(module: str, root: Path) -> Outline:
    path = _module_file(module, root)
    assert path is not None
    return _read_outline(path, module)


def _read_outline(path: Path, module: str) -> Outline:
    package = module if path.name == "__init__.py" else module.rpartition(".")[0]
    return outline(path.read_bytes(), module, package)


@cache
def _module_file(module: str, root: Path) -> Path | None:
    stem = module.replace(".", "/")
    for path in (root / stem / "__init__.py", root / f"{stem}.py"):
        if path.is_file():
            return path
    return None


@cache
def _templates(root: Path) -> list[Path]:
    return sorted(root.glob("fairteach/**/templates/*"))


def imported_files(modules: Iterable[str], roots: Iterable[Path] = ()) -> list[Path]:
    """List the files that importing `modules` may run: ours, and those under `roots`."""
    roots = list(roots)
    names_by_file = {}
    seen = {""}
    pending = list(modules)
    while pending:
        name = _at_home(pending.pop())
        if name in seen:
            continue
        seen.add(name)
        pending.append(name.rpartition(".")[0])
        is_ours = name.partition(".")[0] == PACKAGE.name
        for folder in [PACKAGE.parent] if is_ours else roots:
            path = _module_file(name, folder)
            if path:
                names_by_file[path] = name
                pending += _read_outline(path, name).imports
    return sorted(names_by_file, key=names_by_file.__getitem__)


def source_hash(files: Iterable[Path]) -> str:
    """Hash whole files. In Python source that is not installed, only what runs counts."""
    hashes = []
    for path in files:
        if path.suffix == ".py" and "site-packages" not in path.parts:
            hashes.append(outline(path.read_bytes()).file_hash)
        else:
            hashes.append(file_hash(path))
    return text_hash(*hashes)


def method_files(module: str, home: Path) -> list[Path]:
    """List a module's file, and all that it imports from its package, from ours or from `home`.

    Of an installed package it is every file. The list is empty if the module is not found.
    """
    top = module.partition(".")[0]
    spec = find_spec(top) or PathFinder.find_spec(top, [str(home)])
    if spec is None:
        return []
    location = next(iter(spec.submodule_search_locations or []), spec.origin)
    if location is None:
        return []
    place = Path(location)
    if place == PACKAGE:
        return imported_files([module])
    if "site-packages" in place.parts:
        return sorted(place.rglob("*.py")) or [place]
    return imported_files([module], [place.parent, home])


def notebook_hash(path: Path) -> str:
    """Hash a notebook's cells, the files that they import and the templates, but no output."""
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    sources = ["".join(cell["source"]) for cell in cells]
    imports = "\n".join(NOTEBOOK_IMPORT.findall("\n".join(sources)))
    files = imported_files(outline(imports.encode()).imports)
    return text_hash(*sources, source_hash([*files, *_templates(PACKAGE.parent)]))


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
