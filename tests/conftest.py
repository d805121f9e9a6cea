import http.server
import threading
from functools import partial

import numpy as np
import pytest
import torch
from helpers import simulated_lesson
from hypothesis import settings

from fairteach.config import load

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def params():
    return load(overrides={"preset": "default"})


@pytest.fixture(scope="session")
def lesson():
    return simulated_lesson(4000)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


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
    """`GFTClassifier` and `fairteach teach` take the sizes of the test preset."""
    monkeypatch.setattr("fairteach.own.fitting.PRESET", "test")


def pytest_collection_modifyitems(items):
    """The cluster's test mostly waits, so it goes first, beside the others."""
    items.sort(key=lambda item: "test_slurm" not in item.nodeid)
