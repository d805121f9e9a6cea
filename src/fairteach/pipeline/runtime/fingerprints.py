"""Hashes that tell when a stored result is out of date."""

import ast
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from itertools import product
from pathlib import Path

from fairteach import HOMES
from fairteach.data.storage import file_hash, text_hash
from fairteach.pipeline.project import PACKAGE

STEPS = PACKAGE / "pipeline" / "steps"
PARSED, PARSER = PACKAGE / "__pycache__" / "fingerprints", file_hash(Path(__file__)).encode()


def imported_files(modules: Iterable[str], roots: Iterable[Path] = ()) -> list[Path]:
    """The files that importing `modules` runs, however indirectly: ours, and those in `roots`."""
    files: dict[Path, str] = {}
    pending, seen, roots = list(modules), set(), [PACKAGE.parent, *roots]
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        if name.startswith("fairteach.") and (home := HOMES.get(name.partition(".")[2])):
            pending.append(f"fairteach.{home}")
        if parent := name.rpartition(".")[0]:
            pending.append(parent)
        for root, ending in product(roots, ["/__init__.py", ".py"]):
            if name and os.path.isfile(file := f"{root}/{name.replace('.', '/')}{ending}"):  # noqa: PTH113
                files[path := Path(file)] = name
                pending += _parse(path.read_bytes(), parent if ending == ".py" else name)[1]
    if "fairteach.report.render" in seen:
        files |= {path: path.name for path in PACKAGE.glob("report/templates/*.html")}
    return sorted(files, key=files.__getitem__)


def source_hash(files: Iterable[Path]) -> str:
    """Comments, docstrings, formatting and the version of Python do not count."""
    return text_hash(
        *(
            _parse(p.read_bytes())[0]
            if p.suffix == ".py" and "site-packages" not in p.parts
            else file_hash(p)
            for p in files
        )
    )


@cache
def step_hash(*steps: str) -> str:
    modules = [f"fairteach.pipeline.steps.{step}" for step in steps]
    return source_hash(imported_files(["fairteach.pipeline.__main__", *modules]))


@cache
def step_settings(step: str) -> list[str]:
    """The arguments of a step's `main` that are not files. Importing it would take seconds."""
    tree = ast.parse((STEPS / f"{step.replace('.', '/')}.py").read_bytes())
    main = next(n for n in tree.body if isinstance(n, ast.FunctionDef) and n.name == "main")
    return [arg.arg for arg in main.args.args if "Path" not in ast.unparse(arg)]


def results_hash() -> str:
    """One hash for the steps from the raw files to the tables."""
    stages = ("data", "generator", "teaching")
    names = [f"{stage}.{path.stem}" for stage in stages for path in STEPS.glob(f"{stage}/*.py")]
    return step_hash(*sorted(set(names) - {"generator.faces"}), "report.gather", "report.tables")


def method_files(module: str, home: Path) -> list[Path]:
    """A module's file, with all that it imports from its own package, from ours or from `home`.

    Of an installed package it is every file. The list is empty if the module is not found.
    """
    top = module.partition(".")[0]
    spec = find_spec(top) or PathFinder.find_spec(top, [str(home)])
    places = [*(spec.submodule_search_locations or filter(None, [spec.origin]))] if spec else []
    if not places:
        return []
    if (place := Path(places[0])) != PACKAGE and "site-packages" in place.parts:
        return sorted(place.rglob("*.py")) or [place]
    return imported_files([module], [place.parent, home])


def notebook_hash(path: Path) -> str:
    """A hash of a notebook's cells and of the code that they import. Outputs do not count."""
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    sources = ["".join(cell["source"]) for cell in cells]
    imports = re.findall(
        r"^(?:from fairteach\S* import (?:\([^)]*\)|.*)|import fairteach.*)",
        "\n".join(sources),
        re.M,
    )
    modules = _parse("\n".join(imports).encode())[1]
    return text_hash(*sources, source_hash(imported_files(modules)))


@cache
def _parse(source: bytes, package: str = "") -> tuple[str, list[str]]:
    """A hash of the code in a normal form, and every name that may be a module it imports.

    Parsing all of ours takes a second, so the answers are kept beside the bytecode.
    """
    kept = PARSED / hashlib.sha256(PARSER + package.encode() + b"\0" + source).hexdigest()
    with suppress(OSError, ValueError):
        code, names = json.loads(kept.read_bytes())
        return code, names
    nodes, names = list(_walk(ast.parse(source))), []
    for node in nodes:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            above = package.rsplit(".", node.level - 1)[0] if node.level else ""
            module = ".".join(filter(None, [above, node.module]))
            names += [module, *(f"{module}.{alias.name}" for alias in node.names)]
    code = text_hash(*(type(n).__name__ if isinstance(n, ast.AST) else ascii(n) for n in nodes))
    with suppress(OSError):  # an installed package may be read-only
        PARSED.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps([code, names]))
    return code, names


def _walk(tree: ast.AST) -> Iterator[object]:
    """Each node, then its fields' names and values, and an end mark.

    `ast.dump` and `ast.unparse` differ between versions of Python. So do the empty fields of a
    node and the empty parts of an f-string, which are left out.
    """
    pending: list[object] = [tree]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, ast.Constant):
            yield node.value
        elif isinstance(node, ast.AST):
            pending.append(")")
            for name, value in ast.iter_fields(node):
                items = value if isinstance(value, list) else [] if value is None else [value]
                if items := [item for item in items if not _is_inert(item, node)]:
                    pending += [*items, name]


def _is_inert(node: object, parent: ast.AST) -> bool:
    match node:
        case ast.Expr(value=ast.Constant()) | ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=[]):
            return True
        case ast.Constant(value=""):
            return isinstance(parent, ast.JoinedStr)
    return False
