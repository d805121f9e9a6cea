"""Where the workflow's files are, how to start it, and how to set up a folder for it."""

import os
import re
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
SHIPPED = PACKAGE / "shipped"
ROOT = SHIPPED if SHIPPED.is_dir() else PACKAGE.parents[1]
"""The folder of the Snakefile: inside the package for a wheel, and beside `src` in a checkout."""

DVC_DEPENDENCIES = """\
    always_changed: true # DVC cannot see the installed code. Snakemake finds what is out of date.
    deps:
      - data
      - src
"""


def run_workflow(arguments: list[str], preset: str | None, profile: str | None) -> None:
    """Run Snakemake on the params.yaml of the current folder, and exit with its status.

    It runs in this process, where Ctrl-C gives no traceback.

    Parameters
    ----------
    arguments : list of str
        Targets, and options of Snakemake.
    preset : str or None
        It beats the one in params.yaml.
    profile : str or None
        One of ours, such as `slurm`, or any that Snakemake finds.
    """
    from snakemake.cli import main

    profiles = ROOT / "workflow" / "profiles"
    command = [*arguments, "--snakefile", str(ROOT / "Snakefile")]
    command += ["--workflow-profile", str(profiles / "default" / "config.yaml")]
    if profile:
        is_ours = (profiles / profile).is_dir() and not Path(profile).exists()
        command += ["--profile", str(profiles / profile) if is_ours else profile]
    if preset:
        os.environ["FAIRTEACH_PRESET"] = preset  # a second --config would replace the user's
    main(command)


def create_project(folder: Path) -> None:
    """Write params.yaml and what DVC needs into a folder. No file is overwritten.

    Raises
    ------
    FileExistsError
        If the folder has a params.yaml already.
    """
    from fairteach.pipeline.config.loading import template  # a step should not wait for it

    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "params.yaml").open("xb") as file:
        file.write(template().encode())
    for name, content in _files_for_dvc().items():
        path = folder / name
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.write_text(content)


def _files_for_dvc() -> dict[str, str]:
    """Adapt the checkout's files to a folder that runs the installed package."""
    stage = (ROOT / "dvc.yaml").read_text().replace('" snakemake', '" fairteach run')
    return {
        "dvc.yaml": re.sub(r"    deps:\n(      - .*\n)+", DVC_DEPENDENCIES, stage),
        ".dvcignore": (ROOT / ".dvcignore").read_text(),
        ".gitignore": "/results/\n/dvc_plots/\n.snakemake/\n__pycache__/\n",
        "data/README.md": "Your own tables and images go here, where DVC sees them.\n",
        "src/README.md": "Your own methods go here, where DVC sees them: `src.module:Class`.\n",
    }
