import pytest
from typer.testing import CliRunner

from fairteach import cost, errors
from fairteach.cli import app


def test_init_writes_the_default_settings_and_never_overwrites(tmp_path):
    pytest.importorskip("snakemake")
    from fairteach.pipeline.config.loading import load

    path = tmp_path / "my study" / "params.yaml"
    assert CliRunner().invoke(app, ["init", str(path.parent)]).exit_code == 0
    assert load(path) == load()

    path.write_text("seeds: [7]")
    again = CliRunner().invoke(app, ["init", str(path.parent)])
    assert again.exit_code == 1
    assert "already exists" in again.output
    assert path.read_text() == "seeds: [7]"


@pytest.fixture
def bare_install(monkeypatch, tmp_path):
    monkeypatch.setitem(errors.MODULES, "pipeline", ("a_module_that_is_missing",))
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("arguments", [["init", "study"], ["run", "--preset", "test"]])
def test_a_bare_install_names_the_extra_and_writes_nothing(bare_install, tmp_path, arguments):
    ran = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert ran.exit_code
    assert "needs the extra `pipeline`" in ran.output
    assert list(tmp_path.iterdir()) == []


def test_so_does_the_estimate_of_the_cost(bare_install):
    with pytest.raises(SystemExit, match="needs the extra `pipeline`"):
        cost.main()
