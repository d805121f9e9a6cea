"""Hashes of code, which tell when a stored result is out of date.

Our own code counts by definition: a step's hash covers its function, and the functions, classes
and constants that it names, however indirectly. A user's code counts by file, since it may do
anything.
"""

import ast
import json
import re
from collections.abc import Iterable
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

from fairteach import HOMES
from fairteach.data.storage import file_hash, text_hash
from fairteach.pipeline.project import PACKAGE
from fairteach.pipeline.runtime.outlines import ON_IMPORT, Outline, outline

STEPS = PACKAGE / "pipeline" / "steps"
RUNNER = "fairteach.pipeline.__main__.main"
BOOKKEEPING = ("fairteach.pipeline.runtime.fingerprints.", "fairteach.pipeline.runtime.logs.")
"""The runner uses these modules, which can change no result."""
RESULT_STAGES = ("data", "generator", "quality", "teachers", "students", "methods")
NOTEBOOK_IMPORT = re.compile(
    r"(?m)^(?:from fairteach\S* import (?:\([^)]*\)|.*)|import fairteach.*)"
)


@cache
def step_hash(*steps: str) -> str:
    """Hash the code of some steps, such as `data.split`, and that of their runner."""
    return code_hash([RUNNER, *(f"fairteach.pipeline.steps.{step}" for step in steps)])


def results_hash() -> str:
    """Hash the code of all steps from the raw files to the tables."""
    steps = [step for step in all_steps() if step.partition(".")[0] in RESULT_STAGES]
    steps.remove("quality.draw_faces")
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
        The folder that holds the package. Other libraries are not followed.

    Returns
    -------
    dict
        The hash of each definition, by its full name. If any of them uses Jinja, that of each
        template too, by its path.
    """
    hashes = {}
    seen = set()
    pending = list(names)
    while pending:
        name = _at_home(pending.pop())
        if name in seen or name.startswith(BOOKKEEPING):
            continue
        seen.add(name)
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
    return sorted(root.glob("fairteach/**/templates/*.html"))


def imported_files(modules: Iterable[str], roots: Iterable[Path] = ()) -> list[Path]:
    """List the files that importing `modules` may run: ours, and those under `roots`."""
    folders = [PACKAGE.parent, *roots]
    names_by_file = {}
    seen = {""}
    pending = list(modules)
    while pending:
        name = _at_home(pending.pop())
        if name in seen:
            continue
        seen.add(name)
        pending.append(name.rpartition(".")[0])
        for folder in folders:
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
    if place != PACKAGE and "site-packages" in place.parts:
        return sorted(place.rglob("*.py")) or [place]
    return imported_files([module], [place.parent, home])


def notebook_hash(path: Path) -> str:
    """Hash a notebook's cells, the files that they import and the templates, but no output."""
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    sources = ["".join(cell["source"]) for cell in cells]
    imports = "\n".join(NOTEBOOK_IMPORT.findall("\n".join(sources)))
    files = imported_files(outline(imports.encode()).imports)
    return text_hash(*sources, source_hash([*files, *_templates(PACKAGE.parent)]))
