import pytest
from project import Project


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The test preset, run once through DVC and committed. Tests change only copies of it."""
    project = Project.create(tmp_path_factory.mktemp("built") / "a project")
    project.run("git", "init")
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
