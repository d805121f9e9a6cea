import json

import pandas as pd
import pytest
from helpers import fairteach

from fairteach.fit import fitting
from fairteach.pipeline.config.loading import load


@pytest.fixture
def teach(tmp_path):
    def _teach(rows, *options, label="hired", code=0):
        rows.to_csv(file := tmp_path / "my rows; v2.csv", index=False)
        result = fairteach("teach", file, "--label", label, "--out", tmp_path / "model", *options)
        assert result.exit_code == code, result.output
        return result.output if code else json.loads((tmp_path / "model/report.json").read_text())

    return _teach


@pytest.fixture
def predict(tmp_path):
    def _predict(rows, model=tmp_path / "model", code=0):
        rows.to_csv(file := tmp_path / "new.csv", index=False)
        result = fairteach("predict", model, file, "--out", tmp_path / "predicted.csv")
        assert result.exit_code == code, result.output
        return result.output if code else pd.read_csv(tmp_path / "predicted.csv")

    return _predict


@pytest.fixture(scope="session")
def least_params():
    sizes = {
        "generator": {"epochs": 1, "steps_per_epoch": 1, "hidden": 4},
        "adversary": {"epochs": 0},
        "finetune": {"epochs": 0},
        "gft_tuned": {"generations": 1, "population": 8},
    }
    return load(overrides={"preset": "test", **sizes})


@pytest.fixture
def least_generator(least_params, monkeypatch):
    """For tests in which it does not matter how good the model is."""
    monkeypatch.setattr(fitting, "shipped_params", lambda: least_params)
