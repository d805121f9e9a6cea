import json

import pandas as pd
import pytest
from helpers import fairteach


@pytest.fixture
def teach(tmp_path):
    """A quarter is held out, unless the options give other folds."""

    def _teach(rows, *options, label="hired", code=0):
        rows.to_csv(file := tmp_path / "my rows; v2.csv", index=False)
        folders = ["--out", tmp_path / "model", "--rows", tmp_path / "rows", "--folds", 1]
        result = fairteach("teach", file, "--label", label, *folders, *options)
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
