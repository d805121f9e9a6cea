"""A copy of the checkout, driven from the command line as a user would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
from ruamel.yaml import YAML
from warm_snakemake import snakemake

from fairteach.pipeline.config.loading import template
from fairteach.pipeline.project import ROOT

COPIED = ["Snakefile", "dvc.yaml", ".gitignore", ".dvcignore", ".dvc/config"]
COPIED += [".dvc/.gitignore", "data/README.md", "src", "workflow", "profiles", "notebooks"]


class Project:
    def __init__(self, folder):
        self.folder, self.results = folder, folder / "results" / "test"

    @classmethod
    def create(cls, folder):
        for name in COPIED:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, folder / name, symlinks=True)
            else:
                shutil.copy2(ROOT / name, folder / name)
        (folder / "params.yaml").write_text(template())
        project = cls(folder)
        project.set(preset="test", results="results")
        return project

    def copy(self, folder):
        return Project(shutil.copytree(self.folder, folder, symlinks=True))

    @property
    def environment(self):
        return os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "DVC_SITE_CACHE_DIR": str(self.folder.parent / "dvc-site"),
            "GIT_CONFIG_GLOBAL": os.devnull,
            **{f"GIT_{role}_NAME": "test" for role in ("AUTHOR", "COMMITTER")},
            **{f"GIT_{role}_EMAIL": "test@example.org" for role in ("AUTHOR", "COMMITTER")},
        }

    def start(self, *command, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        command = list(map(str, command))
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, **(pipes | options))

    def run(self, *command, fails=False):
        if command[0] == "snakemake":
            status, output = snakemake(list(map(str, command[1:])), self.folder, self.environment)
        else:
            process = self.start(*command)
            output, status = process.communicate(timeout=600)[0], process.returncode
        assert bool(status) == fails, output
        return output

    def planned(self, *options):
        """How many jobs of each rule a run would start."""
        return jobs(self.run("snakemake", "--dry-run", *options))

    def set(self, **values):
        """Edit params.yaml. `a__b` is the key `b` under `a`."""
        yaml, path = YAML(), self.folder / "params.yaml"
        tree = yaml.load(path)
        for key, value in values.items():
            *sections, name = key.split("__")
            section = tree
            for part in sections:
                section = section.setdefault(part, {})
            section[name] = value
        yaml.dump(tree, path)

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        (self.folder / name).write_text(text.replace(old, new))

    def commit(self):
        self.run("git", "add", "--all")
        self.run("git", "commit", "--message", "Results")

    def predictions(self):
        return pd.read_parquet(self.results / "predictions" / "simulated.parquet")


def jobs(output):
    if "Nothing to be done" in output:
        return {}
    table = re.search(r"Job stats:\n.*?\ntotal ", output, re.DOTALL)[0]
    return {rule: int(n) for rule, n in re.findall(r"(?m)^(\w+) +(\d+)$", table) if rule != "all"}
