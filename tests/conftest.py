import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # before torch or NumPy reads it

import http.server
import threading
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from filelock import FileLock
from helpers import simulated_versions
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
os.environ["SLURM_CONF"] = os.devnull  # or Snakemake's plugin would look for a real cluster


@pytest.fixture(scope="session")
def params():
    pytest.importorskip("snakemake")
    from fairteach.pipeline.config.loading import load

    return load(overrides={"preset": "default"})


@pytest.fixture(scope="session")
def versions():
    return simulated_versions(4000)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    os.environ["FAIRTEACH_CACHE"] = str(tmp_path_factory.mktemp("cache"))


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A folder served on loopback, which is also pip's only index: (folder, address)."""
    folder = tmp_path / "served"
    folder.mkdir()
    with http.server.HTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=folder)) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{httpd.server_port}"
        monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
        monkeypatch.setenv("PIP_INDEX_URL", f"{address}/simple")
        monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name in ("PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"):
            monkeypatch.delenv(name, raising=False)
        yield folder, address
        httpd.shutdown()


@pytest.fixture
def small_generator(monkeypatch):
    """The teacher `mix` trains briefly. A test that takes it is skipped without torch."""
    pytest.importorskip("torch")
    from fairteach.gft.teaching import DEFAULTS

    brief = replace(
        DEFAULTS,
        generator=replace(DEFAULTS.generator, epochs=8),
        adversary=replace(DEFAULTS.adversary, epochs=2),
        finetune=replace(DEFAULTS.finetune, epochs=3),
        gft_tuned=replace(DEFAULTS.gft_tuned, generations=10),
    )
    monkeypatch.setattr("fairteach.gft.teaching.DEFAULTS", brief)


@pytest.fixture(scope="session")
def one_server():
    pytest.importorskip("snakemake")
    from fairteach.pipeline.runtime import forkserver

    with forkserver.start():
        yield


@pytest.fixture(scope="session")
def built(tmp_path_factory, one_server):
    """The test preset, run once through DVC and committed. Tests change only copies of it."""
    from project import Project

    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    project = Project(shared / "built" / "a project")
    with FileLock(shared / "built.lock"):
        if not project.folder.exists():
            Project.create(project.folder).run("git", "init")
            project.run("dvc", "repro")
            project.commit()
    return project


@pytest.fixture
def project(built, tmp_path):
    return built.copy(tmp_path / "a project")


@pytest.fixture
def empty(tmp_path, one_server):
    """A checkout with no results, and with no git."""
    from project import Project

    return Project.create(tmp_path / "a project")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The cluster's test mostly waits, so it goes first, beside the others."""
    for item in items:
        if "one_server" in item.fixturenames:  # it starts a workflow
            item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: "test_slurm" not in item.nodeid)
