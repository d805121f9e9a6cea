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
    assert "undefined" in fairteach("audit", file, *OPTIONS, "--group", "y").stdout.lower()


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
    options = [*OPTIONS, "--verbose"]
    assert fairteach("audit", other, *options).stdout == fairteach("audit", file, *options).stdout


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


@pytest.mark.slow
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
    report = (tmp_path / "report.html").read_text()
    assert "Treatment is unequal in: Jensen-Shannon" in report
    assert "Jensen-Shannon is worst for <code>b</code>" in report


def audited(*words):
    result = fairteach(*words, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_the_four_fifths_rule_is_on_the_favourable_outcome(file):
    declined = np.repeat([0, 1, 0, 1], [6, 14, 3, 17])
    pd.DataFrame({"decline": declined, "g": np.repeat(["A", "B"], 20)}).to_csv(file, index=False)
    words = ["audit", file, "--prediction", "decline", "--group", "g"]
    assert "whether being given `decline` is good for a person" in fairteach(*words).stdout
    said = fairteach(*words, "--verbose").stdout
    assert "That is assumed" in said
    assert "has no verdict until you say which outcome is favourable" in said
    assert "favourable one, the ratio is 0.500, and the rule is not met" in said
    found = audited(*words, "--favourable", 0)
    assert (found["four_fifths"], found["gaps"]["demographic_parity"]["ratio"]) == (False, 0.5)
    assert found["favourable"] == {"outcome": "0", "assumed": False}
    assert "needs --label" in fairteach(*words, "--fail-above", "equalized_odds=1").stderr


def test_a_favourable_0_turns_the_labels_and_the_score(file):
    plain, turned = (
        audited("audit", file, *OPTIONS, "--score", "s", "--favourable", outcome)["by_group"][
            "=1+1"
        ]
        for outcome in (1, 0)
    )
    assert turned["tpr"] == plain["tnr"]
    assert turned["mean_score_positive"] == pytest.approx(1 - plain["mean_score_negative"])


def test_weights_and_a_reference_group(file):
    words = ["audit", file, *OPTIONS, "--weight", "age", "--reference"]
    line = audited(*words, "<SCRIPT>")["reference"]["rates"]["positive_rate"]["=1+1"]
    assert (line["difference"], line["ratio"]) == pytest.approx((0.3 - 0.7, 0.3 / 0.7))
    assert -1 <= line["interval"][0] < -0.4 < line["interval"][1] <= 1
    assert "Against =1+1" in fairteach(*words, "=1+1").stdout
    assert "`c` is none" in fairteach(*words, "c").stderr


def test_an_absent_value_is_a_finding_and_codes_stay_apart(file):
    ROWS.assign(p="no", g=["1.1", "1.10"] * 4).to_csv(file, index=False)
    found = audited("audit", file, *OPTIONS, "--prediction", "p=yes")
    assert {name: g["positive_rate"] for name, g in found["by_group"].items()} == {
        "1.1": 0,
        "1.10": 0,
    }
    assert "No row has that value" in " ".join(found["notes"])
    assert fairteach("audit", file, *OPTIONS, "--prediction", "p=yse").exit_code == 2


def test_a_sheet_is_chosen_and_the_readers_notes_are_shown(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        ROWS.assign(g=list("ab") * 4).to_excel(book, sheet_name="old", index=False)
        ROWS.assign(g=list("cd") * 4).to_excel(book, sheet_name="new", index=False)
    assert list(audited("audit", path, *OPTIONS, "--sheet", "new")["by_group"]) == ["c", "d"]
    assert "`new`" in fairteach("audit", path, *OPTIONS, "--sheet", "new").stderr
    said = fairteach("audit-samples", path, path, "--group", "g", "--sheet", "new")
    assert "In book.xlsx" in said.stderr
    assert "Treatment cannot be compared" in said.stdout


def test_samples_saved_two_ways_with_a_group_never_generated(tmp_path, rng):
    rows = pd.DataFrame(
        {
            "day": pd.date_range("2024-01-01", periods=60)[rng.permutation(60)],
            "rate": rng.choice([0.1, 0.7, np.nan], 60),
            "flag": rng.random(60) < 0.5,
            "g": ["f", "m"] * 30,
        }
    )
    real, clean, other = (tmp_path / name for name in ("r.csv", "c.csv", "o.parquet"))
    rows.to_csv(real, index=False)
    rows.assign(g="m").to_csv(clean, index=False)
    rows.assign(g="M").astype({"rate": "float32", "flag": int}).iloc[:, ::-1].to_parquet(other)
    one, two = (audited("audit-samples", real, path, "--group", "g=f") for path in (clean, other))
    assert one["by_group"] == two["by_group"]
    assert one["by_group"]["g=f"]["generated_share"] == 0
    assert "identifier" not in " ".join(one["notes"])
    assert "No row has `x`" in fairteach("audit-samples", real, clean, "--group", "g=x").stderr
