"""Record what a data set's results were made from, and with."""

import json
import subprocess
from collections import defaultdict
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fairteach.data.storage import read_details
from fairteach.pipeline.project import ROOT

CODE = ["src", "workflow", "Snakefile"]


def commit() -> str:
    if (ROOT / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            head = _git("rev-parse", "--short=12", "HEAD")
            return head + (", with edits" if _git("status", "--porcelain", "--", *CODE) else "")
    return "unknown: not run from a git checkout"


def _git(*arguments: str) -> str:
    command = ["git", "-C", str(ROOT), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def main(
    data: Path,
    models: list[Path],
    title: str,
    params: dict[str, Any],
    code: str,
    provenance: Path,
) -> None:
    """Each model knows its own machine, so a run that was spread over several names them all."""
    machines = defaultdict(set)
    for path in models:
        details = read_details(path)
        for name, value in {**details["machine"], "device": details.get("device", "cpu")}.items():
            machines[name].add(value)
    record = {
        "title": title,
        "code": {"fairteach": version("fairteach"), "git commit": commit(), "code hash": code},
        "data": json.loads(data.read_text()),
        "machines": {name: sorted(values) for name, values in machines.items()},
        "params": params,
    }
    provenance.write_text(json.dumps(record, indent=2) + "\n")
