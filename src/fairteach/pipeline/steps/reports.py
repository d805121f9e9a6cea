"""The steps that draw a data set's figures, record its provenance and make the pages."""

import json
import os
import subprocess
from collections import defaultdict
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from fairteach.data.output import read_csv, write_csv
from fairteach.data.storage import read_details
from fairteach.pipeline.evaluation.claims import judge_dynamics
from fairteach.pipeline.paper import figures, tables
from fairteach.pipeline.paper.about import About
from fairteach.pipeline.paper.figures import save, styled
from fairteach.pipeline.project import ROOT
from fairteach.pipeline.runtime.forkserver import socket_place
from fairteach.report.page import Results, index_report
from fairteach.report.render import as_page

KERNEL = "fairteach"
CODE_FOLDERS = ["src", "workflow", "Snakefile"]


@styled
def draw_figures(
    summary: Path,
    episodes: Path,
    choices: Path,
    losses: Path,
    about: Path,
    tradeoff_figure: list[Path],
    reward_figure: list[Path],
    choices_figure: list[Path],
    losses_figure: list[Path],
) -> None:
    """Draw a data set's figures, as PDF and PNG."""
    run = About.read(about)
    save(figures.tradeoff(read_csv(summary), run), tradeoff_figure)
    save(figures.reward(pd.read_parquet(episodes), run.label), reward_figure)
    save(figures.choices(pd.read_parquet(choices), run.label), choices_figure)
    save(figures.losses(pd.read_parquet(losses), run.label), losses_figure)


@styled
def analyse_teacher(
    shares: list[Path],
    progress: list[Path],
    episodes: Path,
    choices: Path,
    about: Path,
    bias_figure: list[Path],
    debias_figure: list[Path],
    real_figure: list[Path],
    debias_csv: Path,
    claims_csv: Path,
    claims_markdown: Path,
) -> None:
    """Draw Figures 2, 3 and 6, and judge what §5.3 says of the teacher."""
    run = About.read(about)
    counts = pd.read_parquet(choices)
    curves = pd.concat(map(pd.read_parquet, progress))
    save(figures.bias(pd.concat(map(pd.read_parquet, shares)), run.label), bias_figure)
    save(figures.debias(curves, run.label), debias_figure)
    save(figures.real_share(counts, run.label), real_figure)
    write_csv(curves, debias_csv)
    claims = judge_dynamics(pd.read_parquet(episodes), counts, run.criterion)
    write_csv(claims, claims_csv)
    tables.write_markdown(tables.dynamics_table(claims, run), claims_markdown)


def record_provenance(
    data: Path,
    models: list[Path],
    title: str,
    params: dict[str, Any],
    code: str,
    provenance: Path,
) -> None:
    """Record what a data set's results were made from, and with.

    Each model knows its own machine, so a run that was spread over several names them all.
    """
    machines = defaultdict(set)
    for details in map(read_details, models):
        machine = details["machine"] | {"device": details.get("device", "cpu")}
        for name, value in machine.items():
            machines[name].add(value)
    record = {
        "title": title,
        "code": {"fairteach": version("fairteach"), "git commit": _commit(), "code hash": code},
        "data": json.loads(data.read_text()),
        "machines": {name: sorted(values) for name, values in machines.items()},
        "params": params,
    }
    provenance.write_text(json.dumps(record, indent=2) + "\n")


def _commit() -> str:
    if (ROOT / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            head = _git("rev-parse", "--short=12", "HEAD")
            edited = _git("status", "--porcelain", "--", *CODE_FOLDERS)
            return f"{head}, with edits" if edited else head
    return "unknown: not run from a git checkout"


def _git(*arguments: str) -> str:
    command = ["git", "-C", str(ROOT), *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def render_notebook(
    notebook: Path,
    shown: list[Path],
    dataset: str,
    title: str,
    indexed: bool,
    with_frontier: bool,
    html: Path,
) -> None:
    """Run a notebook with papermill, and turn it into one HTML file.

    `shown` are the files that the notebook reads, from the current folder.
    """
    from nbconvert import HTMLExporter  # Jupyter takes seconds to import

    parameters = {"dataset": dataset, "results": ".", "indexed": indexed}
    if with_frontier:
        parameters["with_frontier"] = True
    exporter = HTMLExporter(template_name="basic", exclude_input=True, exclude_output_prompt=True)
    body, _ = exporter.from_notebook_node(_execute(notebook, parameters))
    html.write_text(as_page(title, body), encoding="utf-8")


def _execute(notebook: Path, parameters: dict[str, Any]) -> Any:
    """Run a notebook in this interpreter, whichever kernel it names and whichever are installed."""
    import papermill
    from ipykernel.kernelspec import write_kernel_spec
    from traitlets.config import Config

    with TemporaryDirectory(dir=socket_place()) as folder:
        write_kernel_spec(Path(folder, "kernels", KERNEL))
        os.environ["JUPYTER_PATH"] = folder
        os.environ["IPYTHONDIR"] = folder  # parallel jobs would share a history database
        # Sockets in a private folder: ports would be open to other users, and parallel jobs race.
        sockets = Config(KernelManager={"transport": "ipc", "ip": str(Path(folder, "socket"))})
        return papermill.execute_notebook(
            notebook,
            None,
            parameters,
            kernel_name=KERNEL,
            language="python",
            progress_bar=False,
            config=sockets,
        )


def write_index(
    datasets: list[str], others: list[str], reports: list[Path], lecture: list[Path], html: Path
) -> None:
    """Write the page that introduces the reports and links to them."""
    results = [Results(".", name) for name in datasets]
    report = index_report(results, others, lecture=bool(lecture))
    html.write_text(report.to_html(), encoding="utf-8")
