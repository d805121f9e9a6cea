"""Per cent and codes, which a command must take as the file means them."""

import json

import openpyxl
import pandas as pd
import pytest
from helpers import fairteach

from fairteach.api.samples import audit_sample_files
from fairteach.data.settings import Dialect

ROWS = pd.DataFrame(
    {"y": [1, 0] * 4, "s": [0.9, 0.1, 0.57, 0.6, 0.4, 0.2, 0.7, 0.3], "g": list("aaaabbbb")}
)


def audited(path, prediction):
    options = ["--label", "y", "--group", "g", "--score", "s", "--json"]
    found = json.loads(fairteach("audit", path, "--prediction", prediction, *options).stdout)
    return found["by_group"]


def test_scores_in_per_cent_are_audited_as_fractions_are(tmp_path):
    ROWS.to_csv(plain := tmp_path / "plain.csv", index=False)
    ROWS.assign(s=ROWS["s"].map("{:.0%}".format)).to_csv(text := tmp_path / "text.csv", index=False)
    book = openpyxl.Workbook()
    for row in [list(ROWS), *ROWS.to_numpy().tolist()]:
        book.active.append(row)
    for cell in book.active["B"][1:]:
        cell.number_format = "0%"
    book.save(tmp_path / "book.xlsx")
    expected = audited(plain, "s>=0.57")
    for found in (audited(tmp_path / "book.xlsx", "s>=0.57"), audited(text, "s>=57%")):
        assert found == {group: pytest.approx(rates) for group, rates in expected.items()}


@pytest.mark.parametrize("command", ["audit", "teach"])
def test_a_bare_fraction_against_per_cent_in_text_is_refused(tmp_path, command):
    ROWS.assign(s=ROWS["s"].map("{:.0%}".format)).to_csv(path := tmp_path / "t.csv", index=False)
    option = {"audit": "--prediction", "teach": "--baseline"}[command]
    options = ["--label", "y", "--group", "g", option, "s>=0.5", "--out", tmp_path / "out"]
    result = fairteach(command, path, *options)
    assert result.exit_code == 2
    assert "Write `s>=50%` or `s>=0.5%`" in result.stderr


def test_a_code_that_is_never_generated_takes_no_other_codes_samples(tmp_path):
    (real := tmp_path / "real.csv").write_text("x,g\n1.5,1.1\n2.5,1.10\n3.5,2.1\n")
    (generated := tmp_path / "generated.csv").write_text("x,g\n1.5,1.10\n2.5,1.10\n3.5,2.1\n")
    found = audit_sample_files(real, generated, Dialect(), groups=["g"]).audit
    assert found.by_group["generated_count"].to_dict() == {"1.1": 0, "1.10": 2, "2.1": 1}


def test_a_prediction_that_was_rounded_to_minus_zero_is_zero(tmp_path):
    ROWS.assign(p=(ROWS["s"] - 0.3).round()).to_csv(path := tmp_path / "t.csv", index=False)
    assert "-0.0" in path.read_text()
    assert audited(path, "p") == audited(path, "s>=0.9")
