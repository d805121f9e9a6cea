"""Write the files that follow from the source: params.yaml, and the manual's reference pages."""

import inspect
import json
import re
from collections.abc import Iterator
from typing import Any

import typer

import fairteach
from fairteach.api.teach import TeachResult
from fairteach.baselines import plugins
from fairteach.cli import app
from fairteach.data import settings
from fairteach.fit.evidence import Performance
from fairteach.fit.model import Model
from fairteach.fit.verdict import Verdict
from fairteach.flips.result import FlipTest
from fairteach.metrics.audit_result import Audit
from fairteach.metrics.intervals import Interval
from fairteach.pipeline.config import schema as config_schema
from fairteach.pipeline.config.loading import DEFAULTS, PRESETS, read_yaml, template
from fairteach.pipeline.config.schema import Params
from fairteach.pipeline.project import ROOT
from fairteach.samples.selection import Selection
from fairteach.samples.verdict import SampleAudit

API_HEADER = "# Python API\n\n`make generated` writes this page from the docstrings.\n"
EXPORTS = list(dict.fromkeys(["teach", "load", *fairteach.__all__]))
RESULTS = [
    TeachResult,
    Model,
    Verdict,
    Performance,
    Interval,
    Audit,
    SampleAudit,
    Selection,
    FlipTest,
]
METHODS = ["fit", "predict", "predict_proba", "decision_function", "explain", "save"]
DOCSTRING_SECTION = re.compile(r"(?m)^(\w[\w ]*)\n-{3,}\n")
LIST_SECTIONS = ("Parameters", "Attributes", "Returns", "Raises", "Warns")

COMMANDS_HEADER = """\
# Commands

`make generated` writes this page from the commands' `--help`. Bad input exits with 2, and a broken
limit with 1. The reader's notes go to standard error.
"""
SETTINGS_HEADER = """\
# Settings

This page lists every key of `params.yaml`. Your file needs only those that you change:
`gft.student.epochs` is `gft: {student: {epochs: 20}}` there. [The pipeline](pipeline.md) says
how the file, the presets and `--config` combine. A default is that of the preset `default`, and
those of the other presets follow it. `make generated` writes this page from the schema and
`defaults.yaml`.
"""
ENTRY_SECTIONS = {
    "methods": "The keys of [an entry](methods.md). Ours are {names}.",
    "datasets": "The keys of [an entry](pipeline.md#data-sets). Ours are {names}.",
}
ENTRY_PARTS = {
    "resources": plugins.Resources,
    "source": config_schema.SourceSettings,
    "download": settings.Download,
    "layout": settings.Layout,
    "images": settings.ImageLayout,
}
YAML_KEY = re.compile(r"( *)(\w+):.*?(?: # (.*))?")
SCHEMA = Params.model_json_schema()
TYPE_WORDS = {"boolean": "`true` / `false`", "string": "text", "object": "mapping"}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
Tree = dict[str, Any]


def commands_page() -> str:
    """Give each command's help as Markdown, and the options for reading once, at the end."""
    parts = [COMMANDS_HEADER]
    reading = {}
    heading = _row("Option", "Meaning", "Default") + "|---|---|---|\n"
    for name, command in typer.main.get_command(app).commands.items():
        shared = [each for each in command.params if each.rich_help_panel]
        own = [each for each in command.params if not each.rich_help_panel]
        reading |= {each.name: _option_row(each) for each in shared}
        parts += [f"## `{name}`\n", f"{command.help}\n", heading + "".join(map(_option_row, own))]
        if shared:
            parts.append("It also takes the options for [reading the file](#reading-the-file).\n")
    parts += ["## Reading the file\n", heading + "".join(reading.values())]
    return "\n".join(parts)


def _option_row(option: Any) -> str:
    spelling = option.metavar
    if option.param_type_name == "option":
        takes = "" if option.is_flag else option.metavar or " / ".join(_choices(option))
        spelling = f"{option.opts[0]} {takes}".strip()
    default = "" if option.default is None or option.default is False else option.default
    return _row(f"`{spelling}`", option.help or "", "required" if option.required else str(default))


def _choices(option: Any) -> list[str]:
    """Read them from the option's line of help, which lists them within brackets."""
    spelling, _ = option.get_help_record(typer.Context(typer.main.get_command(app)))
    return re.findall(r"\w+|[.,]", spelling.partition(" ")[2])


def api_page() -> str:
    """Give the exports' signatures and docstrings as Markdown."""
    parts = [API_HEADER]
    for name in EXPORTS:
        item = getattr(fairteach, name)
        parts += [f"## `{name}`\n", _signature(name, item), *_docstring(item)]
    for result in RESULTS:
        parts += [f"## `{result.__name__}`\n", *_docstring(result)]
    return "\n".join(parts).replace("::\n", ":\n")


def _docstring(item: Any) -> list[str]:
    """Give a docstring in parts and, for a class, the first sentences of its public methods."""
    summary, *sections = DOCSTRING_SECTION.split(inspect.cleandoc(item.__doc__))
    parts = [summary.strip() + "\n", *map(_docstring_section, sections[::2], sections[1::2])]
    methods = [
        f"- `{name}`: {inspect.getdoc(vars(item)[name]).splitlines()[0]}\n"
        for name in METHODS
        if inspect.isclass(item) and name in vars(item)
    ]
    return [*parts, "### Methods\n\n" + "".join(methods)] if methods else parts


def _signature(name: str, item: Any) -> str:
    parameters = inspect.signature(item).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return f"```python\nfairteach.{name}{inspect.Signature(bare)}\n```\n"


def _docstring_section(title: str, text: str) -> str:
    """Turn a section in NumPy's style into Markdown."""
    if title in LIST_SECTIONS:
        entries = [entry.partition("\n") for entry in re.split(r"\n(?=\S)", text.strip())]
        text = "\n".join(f"- `{head}`: {' '.join(rest.split())}" for head, _, rest in entries)
    text = re.sub(r"(?m)^>>> .*\n(.+\n)*", r"```pycon\n\g<0>```\n", text.strip() + "\n")
    return f"### {title}\n\n{text}"


def settings_page() -> str:
    """Give a table of keys for each section of the settings, as Markdown."""
    defaults = read_yaml(DEFAULTS)
    presets = read_yaml(PRESETS)
    comments = _comments()
    sections: dict[str, list[str]] = {}
    for key, schema in _keys(SCHEMA):
        section = key.partition(".")[0] if "." in key else ""
        rows = sections.setdefault(section, [])
        if _children(schema):
            if key in comments and section:
                rows.append(_row(f"**`{key}`**", "", "", comments[key]))
            continue
        default = _at(defaults, key, schema.get("default"))
        values = [_code(default)] if default is not None else []
        for name, preset in presets.items():
            if _at(preset, key) not in (None, default):
                values.append(f"{name}: {_code(_at(preset, key))}")
        cells = [f"`{key}`", _takes(schema), "<br>".join(values)]
        meaning = _entry_meaning(key) if section in ENTRY_SECTIONS else _meaning(key, comments)
        rows.append(_row(*cells, meaning))

    parts = [SETTINGS_HEADER]
    for section, rows in sections.items():
        parts.append(f"## `{section}`\n" if section else "## The run\n")
        columns = ["Key", "Takes", "Default", "Meaning"]
        if section in ENTRY_SECTIONS:
            names = ", ".join(f"`{name}`" for name in defaults[section])
            parts.append(ENTRY_SECTIONS[section].format(names=names) + "\n")
        elif section in comments:
            parts.append(_sentence(comments[section]) + "\n")
        parts.append(_row(*columns) + "|---" * len(columns) + "|\n" + "".join(rows))
        if section == "methods":
            parts.append(f"Ours have these defaults:\n\n```yaml\n{_shipped_methods()}\n```\n")
    return "\n".join(parts)


def _shipped_methods() -> str:
    text = DEFAULTS.read_text(encoding="utf-8")
    return text[text.index("\nmethods:") : text.index("\ndatasets:")].strip()


def _keys(schema: Tree, prefix: str = "") -> Iterator[tuple[str, Tree]]:
    """Yield each dotted key with its schema: a group first, and then the keys in it."""
    for name, child in _children(schema).items():
        yield prefix + name, child
        yield from _keys(child, f"{prefix}{name}.")


def _children(schema: Tree) -> Tree:
    """Give the keys in a group of settings. In a mapping of entries, `NAME` stands for each."""
    for option in _options(schema):
        if "properties" in option:
            return option["properties"]
        entries = [
            option.get("additionalProperties"),
            *option.get("patternProperties", {}).values(),
        ]
        for entry in entries:
            if isinstance(entry, dict) and _children(entry):
                return {"NAME": entry}
    return {}


def _options(schema: Tree) -> list[Tree]:
    """List the types that a value may have, besides null."""
    if "$ref" in schema:
        return _options(SCHEMA["$defs"][schema["$ref"].rpartition("/")[2]])
    if "anyOf" in schema:
        return [option for branch in schema["anyOf"] for option in _options(branch)]
    return [] if schema.get("type") == "null" else [schema]


def _takes(schema: Tree) -> str:
    words = []
    for option in _options(schema):
        if "enum" in option or "const" in option:
            words += [f"`{value}`" for value in option.get("enum") or [option["const"]]]
        elif option["type"] == "array":
            words.append(f"list of ({_takes(option['items'])})")
        else:
            bounds = [f"{sign} {option[name]}" for name, sign in BOUNDS.items() if name in option]
            kind = TYPE_WORDS.get(option["type"], option["type"])
            words.append(f"{kind} {' and '.join(bounds)}".strip())
    return " / ".join(words)


def _comments() -> dict[str, str]:
    """Read the comment after each key of defaults.yaml, which indents by two spaces."""
    comments = {}
    path: list[str] = []
    for line in DEFAULTS.read_text(encoding="utf-8").splitlines():
        match = YAML_KEY.fullmatch(line)
        if match:
            indent, name, comment = match.groups()
            path[len(indent) // 2 :] = [name]
            if comment:
                comments[".".join(path)] = comment
    return comments


def _meaning(key: str, comments: dict[str, str]) -> str:
    """Give a key's comment, or else that of its counterpart for tables."""
    counterparts = [
        key.removeprefix("images."),
        re.sub(r"^images\.(student|judge)", "gft.student", key),
        re.sub(r"^egt\.\w+", "egt.diffusion", key),
    ]
    return next((comments[name] for name in (key, *counterparts) if name in comments), "")


def _entry_meaning(key: str) -> str:
    """Give the docstring under an entry's field, in the class that holds it or in a base."""
    *_, parent, name = key.split(".")
    of_entry = plugins.MethodEntry if key.startswith("methods.") else config_schema.DatasetSettings
    for cls in ENTRY_PARTS.get(parent, of_entry).__mro__:
        if not cls.__module__.startswith("fairteach"):
            continue
        match = re.search(rf'(?ms)^    {name}: [^\n]*\n    """(.*?)"""', inspect.getsource(cls))
        if match:
            return " ".join(match[1].split())
    return ""


def _at(tree: Any, key: str, missing: Any = None) -> Any:
    for name in key.split("."):
        if not isinstance(tree, dict) or name not in tree:
            return missing
        tree = tree[name]
    return tree


def _code(value: Any) -> str:
    return "`" + json.dumps(value).replace('"', "") + "`"


def _sentence(comment: str) -> str:
    return comment[0].upper() + comment[1:].removesuffix(".") + "."


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def main() -> None:
    """Write the four files."""
    (ROOT / "params.yaml").write_text(template(), encoding="utf-8")
    (ROOT / "docs" / "settings.md").write_text(settings_page(), encoding="utf-8")
    (ROOT / "docs" / "api.md").write_text(api_page(), encoding="utf-8")
    (ROOT / "docs" / "commands.md").write_text(commands_page(), encoding="utf-8")


if __name__ == "__main__":
    main()
