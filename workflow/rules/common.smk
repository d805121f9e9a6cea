# The settings, and the helpers that the rules share.

import gc
import json
import os
import re
import sys
import time
from dataclasses import replace
from functools import cache, partial, reduce
from pathlib import Path

gc.set_threshold(200_000)  # collecting garbage among the imports would take a fifth of a short run

# A checkout runs its own code, even with another copy installed, as in `dvc exp run --temp`.
SOURCE = Path(workflow.basedir, "src")
if (SOURCE / "fairteach").is_dir():
    sys.path.insert(0, str(SOURCE))
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [str(SOURCE), os.environ.get("PYTHONPATH")])
    )

from fairteach.baselines.registry import ENSEMBLE_METHODS, METHODS, taught_methods
from fairteach.baselines.plugins import Resources as Request  # Snakemake has a `Resources`
from fairteach.data.folder import folder_hash
from fairteach.data.settings import PARTS
from fairteach.data.storage import text_hash
from fairteach.errors import InputError
from fairteach.pipeline.config import loading, schema
from fairteach.pipeline.config.schema import ABLATIONS, STAGES, changes
from fairteach.pipeline.project import PACKAGE
from fairteach.pipeline.runtime import fingerprints, forkserver, jobs, runner
from fairteach.pipeline.runtime import snakemake_internals, sources, versioning
from fairteach.pipeline.runtime.jobs import cap, dataset_settings, job_settings, method_settings
from fairteach.pipeline.runtime.jobs import methods_for, rule_resources, step_params
from fairteach.training import gpus


def stop(message):
    """End with a message. Any exception would be shown with a traceback."""
    print(message, file=sys.stderr, flush=True)
    os._exit(1)


def or_stop(function, *arguments):
    try:
        return function(*arguments)
    except InputError as error:
        stop(error)


def read_params():
    """Cluster jobs get the settings that the run began with, whatever is edited meanwhile."""
    if not IS_MAIN:
        return schema.Params.model_validate_json(os.environ["FAIRTEACH_PARAMS"])
    file = HOME / "params.yaml"
    overrides = {"preset": os.environ.get("FAIRTEACH_PRESET"), **config}
    params = or_stop(loading.load, file if file.exists() else None, overrides)
    os.environ["FAIRTEACH_PARAMS"] = params.model_dump_json()
    return params


def resolve(path):
    return HOME / Path(path).expanduser()


BEGAN = time.time()
IS_MAIN = snakemake_internals.is_main_process(workflow)
if IS_MAIN:
    os.environ["FAIRTEACH_HOME"] = os.getcwd()
    if "DVC_EXP_BASELINE_REV" in os.environ and "FAIRTEACH_RESULTS" in os.environ:
        versioning.restore(Path(os.environ["FAIRTEACH_RESULTS"]))  # before a setting can stop us
HOME = Path(os.environ["FAIRTEACH_HOME"])
P = read_params()
PLAIN = P.model_dump(mode="json")
RESULTS = resolve(P.results) / P.preset
UNDER_DVC = "DVC_ROOT" in os.environ
SETTINGS = {name: dataset_settings(P, name) for name in P.datasets}
PYTHON = sys.executable
STEP = "{PYTHON:q} -m fairteach.pipeline {params.step} {params.settings:q} {params.files:q} {log:q}"


def any_of(names):
    """A pattern for a wildcard that matches these names, and nothing if there is none."""
    return "|".join(re.escape(str(name)) for name in names) or "(?!)"


def require_dvc_can_see(path, folder="data"):
    or_stop(versioning.require_dvc_can_see, path, HOME, folder)


def name_of(w):
    """A job's data set, if it has one. In the rules, `w` are always a job's wildcards."""
    return w.get("dataset") or FOLDERS.get(w.get("folder"))


def on_images(w):
    return bool(P.datasets[name_of(w)].images)


def settings_of(w):
    return job_settings(SETTINGS[name_of(w)], dict(w.items())) if name_of(w) else PLAIN


def setting(w, name):
    """One of `jobs.dataset_settings`, such as `goal` or `dataset.layout`."""
    return reduce(dict.__getitem__, name.split("."), settings_of(w))


step = partial(
    step_params, settings_of, {"checkpoint_seconds": P.checkpoint_seconds, "began": BEGAN}
)


def asks(first_try):
    """A rule's `resources`, from a function of the wildcards that gives the first try's."""
    return rule_resources(first_try, P, partial(snakemake_internals.default_resource, workflow))


def needs(mem_mb, minutes, gpu=False, network=False):
    """On images, a job that runs a `network` takes the sizes under `images`, and the GPU."""

    def first_try(w):
        runs_network = network(w) if callable(network) else network
        is_large = runs_network and on_images(w)
        takes_gpu = (gpu or is_large) and setting(w, "hardware.device") != "cpu"
        n_gpus = 1 if takes_gpu else 0
        if is_large:
            return Request(mem_mb=P.images.mem_mb, minutes=P.images.minutes, gpu=n_gpus)
        return Request(mem_mb=mem_mb, minutes=minutes, gpu=n_gpus)

    return asks(first_try)


def by_kind(for_tables, for_images):
    """A function of the wildcards that gives one value or the other."""
    return lambda w: for_images if on_images(w) else for_tables


def on_tables(group):
    """A cluster gets short jobs in groups. Jobs on images are not short."""
    return by_kind(group, None)
