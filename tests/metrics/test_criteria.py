import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fairteach
from fairteach.metrics.criteria import CRITERIA, STRATA, FairnessCriterion

ENTRY = """
    FairnessCriterion("equal_false_alarms", "separation", ("fpr",), "false alarms", teachable=True),
"""
PROGRAM = """
from typer.testing import CliRunner

from fairteach import GFTClassifier, audit
from fairteach.cli import app
from fairteach.data.simulate import simulate

rows = simulate(3000, 0)
features = rows[["team", "income", "hours"]]
model = GFTClassifier(group_columns="team", criterion="equal_false_alarms", max_gap=0.02)
predicted = model.fit(features, rows["hired"]).predict(features)
gaps = audit(rows["hired"], predicted, sensitive_features=rows["team"]).gaps["difference"]
assert gaps["equal_false_alarms"] == gaps["predictive_equality"] < 0.04, gaps

rows.to_csv("rows.csv", index=False)
options = ["--label", "hired", "--group", "team", "--criterion", "equal_false_alarms"]
result = CliRunner().invoke(app, ["teach", "rows.csv", *options, "--out", "model"])
assert result.exit_code == 0, result.output
"""


def test_the_strata_follow_from_the_rates():
    expected = {
        "equalized_odds": [[1, 0], [0, 1]],
        "summed_odds": [[1, 0], [0, 1]],
        "equal_opportunity": [[0, 1]],
        "demographic_parity": [[1, 1]],
    }
    assert {name: STRATA[name].tolist() for name in expected} == expected


def test_only_a_criterion_on_one_label_depends_on_which_is_favourable():
    assert CRITERIA["equal_opportunity"].taught_rates(favourable=0) == ["fpr"]
    assert CRITERIA["equal_opportunity"].depends_on_favourable
    assert not CRITERIA["equalized_odds"].depends_on_favourable


def test_a_criterion_that_no_teacher_can_limit_says_so():
    with pytest.raises(ValueError, match="not teachable"):
        FairnessCriterion("new", "other", ("precision",), "precision", teachable=True)
    with pytest.raises(ValueError, match="but the rates are"):
        FairnessCriterion("new", "other", ("recall",), "recall")


@pytest.mark.slow
def test_one_entry_adds_a_criterion_everywhere(tmp_path):
    package = shutil.copytree(Path(fairteach.__file__).parent, tmp_path / "fairteach")
    table = package / "metrics/criteria.py"
    opening = "CRITERIA = _by_name("
    table.write_text(table.read_text("utf-8").replace(opening, opening + ENTRY), "utf-8")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, check=True)
    assert json.loads((tmp_path / "model/report.json").read_text())["after"]["gap"]["rate"] == "fpr"
    page = (tmp_path / "model/report.html").read_text("utf-8")
    assert "The gap is the difference between groups in false positive rate, and" in page
    assert "Equal false alarms is asked for among the rows with <code>hired=0</code>." in page
