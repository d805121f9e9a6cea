"""Run a notebook with papermill, and turn it into one HTML file."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
import papermill
from ipykernel.kernelspec import write_kernel_spec
from nbconvert import HTMLExporter
from traitlets.config import Config

from fairteach.report.render import document

KERNEL = "fairteach"


def main(
    notebook: Path,
    shown: list[Path],
    dataset: str,
    title: str,
    indexed: bool,
    with_frontier: bool,
    html: Path,
) -> None:
    """`shown` are the files that the notebook reads, from the current folder."""
    parameters = {"dataset": dataset, "results": ".", "indexed": indexed}
    executed = execute(notebook, parameters | ({"with_frontier": True} if with_frontier else {}))
    exporter = HTMLExporter(template_name="basic", exclude_input=True, exclude_output_prompt=True)
    html.write_text(document(title, exporter.from_notebook_node(executed)[0]), encoding="utf-8")


def execute(notebook: Path, parameters: dict[str, object]) -> nbformat.NotebookNode:
    """Runs in this interpreter, whatever kernels are installed and whichever the notebook names."""
    with TemporaryDirectory() as folder:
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
