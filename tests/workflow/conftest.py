import os

import pytest
from filelock import FileLock
from project import Project

from fairteach import warm


@pytest.fixture(scope="session", autouse=True)
def _one_server_for_all_runs():
    with warm.start():
        yield


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The test preset, run once through DVC and committed. Tests change only copies of it."""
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
def empty(tmp_path):
    """A checkout with no results, and with no git."""
    return Project.create(tmp_path / "a project")
