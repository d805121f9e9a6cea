import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import fairteach

ROWS = pd.DataFrame(
    {
        "y": ["yes", "no"] * 4,
        "p": [1, 0, 1, 1, 0, 0, 1, 0],
        "s": [0.9, 0.1, 0.8, 0.6, 0.4, 0.2, 0.7, 0.3],
        "g": ["<script>"] * 4 + ["=1+1"] * 4,
        "age": [20, 30, 30, 20] * 2,
    }
)
OPTIONS = ["--label", "y=yes", "--prediction", "p", "--group", "g"]


@pytest.fixture
def file(tmp_path):
    ROWS.to_csv(tmp_path / "my rows; v2.csv", index=False)
    return tmp_path / "my rows; v2.csv"


def test_json_and_the_report(file, tmp_path):
    extras = ["--score", "s", "--given", "age<=25", "--out", tmp_path / "new" / "report.html"]
    found = json.loads(fairteach("audit", file, *OPTIONS, *extras, "--json").stdout)
    assert found["by_group"]["=1+1"].items() >= {"count": 4, "tpr": 0.5, "fpr": 0}.items()
    parity = found["gaps"]["demographic_parity"]
    assert (parity["difference"], parity["ratio"]) == (0.5, pytest.approx(1 / 3))
    assert parity["interval"][0] < 0.5 < parity["interval"][1]
    assert found["gaps"]["conditional_parity"]["difference"] == 1
    assert found["gaps"]["balance_positive"]["difference"] == pytest.approx(0.3)
    report = (tmp_path / "new" / "report.html").read_text()
    assert "&lt;script&gt;" in report
    assert "<script" not in report


def test_intersections_and_undefined_values(file):
    found = json.loads(fairteach("audit", file, *OPTIONS, "--group", "y", "--json").stdout)
    assert found["by_group"]["=1+1,no"]["tpr"] is None
    assert found["gaps"]["equalized_odds"]["interval"] is None
    assert "undefined" in fairteach("audit", file, *OPTIONS, "--group", "y").stdout


@pytest.mark.parametrize(
    "save",
    [
        lambda path: ROWS.to_csv(path, sep=";", index=False, encoding="utf-8-sig"),
        lambda path: ROWS.to_csv(path, sep="\t", lineterminator="\r\n"),
        lambda path: ROWS.astype({"p": bool}).to_csv(path, index=False),
        lambda path: ROWS.astype({"p": float}).to_parquet(path.with_suffix(".parquet")),
    ],
)
def test_files_as_people_save_them(file, tmp_path, save):
    save(tmp_path / "other.txt")
    other = next(tmp_path.glob("other.*"))
    assert fairteach("audit", other, *OPTIONS).stdout == fairteach("audit", file, *OPTIONS).stdout


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        (["--fail-above", "equalized_odds=0.5"], 0, ""),
        (["--fail-above", "statistical_parity=0.4"], 1, "demographic_parity is 0.5000"),
        (["--group", "y", "--fail-above", "equalized_odds=1"], 1, "equalized_odds is undefined"),
        (["--fail-above", "equalised_odds=0.1"], 2, "The nearest: equalized_odds"),
        (["--fail-above", "equalized_odds"], 2, "Write the limit as a number"),
        (["--fail-above", "calibration=0.1"], 2, "calibration needs --score"),
        (["--group", "ag"], 2, "nearest names: age"),
        (["--prediction", "s"], 2, "prediction `s` is not 0 or 1"),
    ],
)
def test_exit_codes(file, options, code, message):
    result = fairteach("audit", file, *OPTIONS, *options)
    assert result.exit_code == code
    assert message in result.stderr


def test_a_missing_group_is_the_librarys_error_and_no_input_is_overwritten(file):
    assert "would overwrite" in fairteach("audit", file, *OPTIONS, "--out", file).stderr
    ROWS.assign(g=[*"aab", None] * 2).to_csv(file, index=False)
    assert "group is missing in 2 of the rows" in fairteach("audit", file, *OPTIONS).stderr


def test_an_audit_does_not_import_torch(file):
    command = [sys.executable, "-X", "importtime", "-m", "fairteach", "audit", file, *OPTIONS]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "four-fifths rule is not met" in done.stdout
    assert " pandas" in done.stderr
    assert " torch" not in done.stderr


def test_samples_with_a_column_of_embeddings(tmp_path, rng):
    groups, paths = np.repeat(["a", "b"], 150), [tmp_path / f"{side}.parquet" for side in "rg"]
    for shift, path in enumerate(paths):
        embeddings = rng.normal(size=(300, 4)) + shift * (groups == "b")[:, None]
        pd.DataFrame({"e": list(embeddings), "g": groups, "id": 999 * shift}).to_parquet(path)
    options = ["--group", "g", "--drop", "id", "--out", tmp_path / "report.html"]
    found = json.loads(fairteach("audit-samples", *paths, *options, "--json").stdout)
    assert found["by_group"]["a"]["js"] < 0.03 < 0.2 < found["by_group"]["b"]["js"]
    assert found["gaps"]["js"]["p_value"] < 0.001
    assert found["shares"]["ego"]["value"] == 0
    assert "Treatment is unequal in: Jensen-Shannon" in (tmp_path / "report.html").read_text()
