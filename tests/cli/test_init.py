from typer.testing import CliRunner

from fairteach.cli import app
from fairteach.pipeline.config.loading import load


def test_init_writes_the_default_settings_and_never_overwrites(tmp_path):
    path = tmp_path / "my study" / "params.yaml"
    assert CliRunner().invoke(app, ["init", str(path.parent)]).exit_code == 0
    assert load(path) == load()

    path.write_text("seeds: [7]")
    again = CliRunner().invoke(app, ["init", str(path.parent)])
    assert again.exit_code == 1
    assert "already exists" in again.output
    assert path.read_text() == "seeds: [7]"
