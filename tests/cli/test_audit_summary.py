"""What `fairteach audit` says first, and its options `--over` and `--each`."""

import json
import re
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from helpers import fairteach


@pytest.fixture(scope="module")
def rows():
    """From September on, women who repay are approved less often. The region changes nothing."""
    rng = np.random.default_rng(0)
    n_rows = 9000
    rows = pd.DataFrame(
        {
            "day": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(366, size=n_rows), "D"),
            "sex": rng.choice(["f", "<m>"], n_rows),
            "region": rng.choice(["north", "south"], n_rows),
            "repaid": rng.choice(["yes", "no"], n_rows),
        }
    )
    is_harmed = (rows["sex"] == "f") & (rows["day"] >= "2024-09-01")
    chance = np.where(rows["repaid"] == "yes", 0.8 - 0.35 * is_harmed, 0.2)
    return rows.assign(approved=(rng.random(n_rows) < chance) * 1)


@pytest.fixture(scope="module")
def audit(rows, tmp_path_factory):
    file = tmp_path_factory.mktemp("audit") / "loans.csv"
    rows.to_csv(file, index=False, date_format="%d/%m/%Y")
    outcomes = ["--label", "repaid=yes", "--prediction", "approved"]
    return lambda options, *more: fairteach("audit", file, *outcomes, *options.split(), *more)


def n_words(text):
    return len(re.findall(r"\S*[A-Za-z]\S*", text))


def first_screen(path):
    """Give what a page shows before anything is unfolded, and the words of its one figure."""
    screen = path.read_text().partition("<details")[0]
    (image,) = re.findall(r"base64,([^\"]+)", screen)
    assert "<table" not in screen
    return screen, set(ElementTree.fromstring(b64decode(image)).itertext())


def test_the_answer_is_short_and_in_the_labels_words(audit, rows, tmp_path):
    printed = audit("--group sex --out", tmp_path / "a.html").output
    repaid = rows[rows["repaid"] == "yes"].groupby("sex")["approved"].mean() * 100
    assert printed.startswith("Unequal")
    assert (
        f"of rows with `repaid=yes`, {repaid['<m>']:.1f} % in group `<m>` and "
        f"{repaid['f']:.1f} % in `f` are predicted `repaid=yes`"
    ) in printed
    assert n_words(printed) <= 100
    assert "Noise floor" not in printed
    assert "Noise floor" in audit("--group sex --verbose").stdout
    screen, drawn = first_screen(tmp_path / "a.html")
    assert "Unequal" in screen
    assert {"<m>", "f", "Of rows with repaid=yes"} <= drawn
    assert json.loads(audit("--group sex --json").stdout)["verdict"] == "unequal"


@pytest.mark.parametrize(
    ("limit", "verdict", "words"),
    [
        (0.1, "met", "Met: the limit of 0.1 on equalized odds."),
        (0.03, "not_demonstrated", "Not demonstrated, though not broken"),
        (0, "broken", "Broken: the limit of 0 on equalized odds. That may be chance."),
    ],
)
def test_the_terminal_the_page_and_the_json_agree_on_a_limit(
    audit, tmp_path, limit, verdict, words
):
    options = f"--group region --fail-above equalized_odds={limit}"
    done = audit(options, "--out", tmp_path / "a.html")
    data = json.loads(audit(options, "--json").stdout)
    assert done.exit_code == (verdict == "broken")
    assert (data["verdict"], data["limits"][0]["verdict"]) == ("not_demonstrated", verdict)
    for text in (done.stdout, first_screen(tmp_path / "a.html")[0]):
        assert words in text
        assert "A difference between the groups is not demonstrated" in text


def test_late_periods_break_a_limit_that_the_year_keeps(audit, rows, tmp_path):
    options = "--group sex --fail-above equal_opportunity=0.2"
    assert audit(options).exit_code == 0
    done = audit(options, "--over", "day", "--json", "--out", tmp_path / "a.html")
    data = json.loads(done.stdout)
    assert done.exit_code == 1
    assert "It is broken in 4 periods" in done.stderr
    assert data["limits"][0]["broken_periods"] == ["2024-09", "2024-10", "2024-11", "2024-12"]
    assert data["drift"]["tpr"].items() >= {"group": "<m>", "first": "2024-09"}.items()
    march = rows[(rows["day"].dt.month == 3) & (rows["sex"] == "f")]
    measured = data["periods"]["2024-03"]["by_group"]["f"]
    assert measured["count"] == len(march)
    assert measured["positive_rate"] == pytest.approx(march["approved"].mean())
    screen, drawn = first_screen(tmp_path / "a.html")
    assert "from <code>2024-09</code> on" in screen
    assert "It is not met in <code>2024-" in screen
    assert {"<m>", "f", "2024-01"} <= drawn


def test_the_noise_of_a_period_breaks_no_limit(audit):
    done = audit("--group region --over day --fail-above equalized_odds=0.05 --json")
    (limit,) = json.loads(done.stdout)["limits"]
    assert (done.exit_code, limit["verdict"]) == (0, "not_demonstrated")
    assert limit["unsettled_periods"]


def test_each_attribute_has_its_verdict_and_its_limit(audit, tmp_path):
    options = "--group sex --group region --each --fail-above equal_opportunity=0.08"
    done = audit(options, "--out", tmp_path / "a.html")
    assert "By `region`: a difference is not demonstrated" in done.stdout
    assert "equal_opportunity by `sex` is" in done.stderr
    assert "`region`" not in done.stderr
    assert {"sex: f", "region: north"} <= first_screen(tmp_path / "a.html")[1]
    data = json.loads(audit(options, "--json").stdout)
    assert len(data["by_group"]) == 4
    assert (
        data["attributes"]["sex"]["gaps"] == json.loads(audit("--group sex --json").stdout)["gaps"]
    )
    verdicts = {limit["attribute"]: limit["verdict"] for limit in data["limits"]}
    assert verdicts == {"sex": "broken", "region": "met", None: "broken"}


def test_over_time_the_attribute_that_drifts_leads(audit, tmp_path):
    printed = audit(
        "--group region --group sex --each --over day --out", tmp_path / "a.html"
    ).stdout
    assert "Gaps by `sex`" in printed
    assert {"<m>", "f"} <= first_screen(tmp_path / "a.html")[1]


def test_a_model_that_always_decides_alike_is_pointed_out(audit):
    assert "No row is predicted `repaid=yes`" in audit("--group sex --prediction approved>1").stdout


@pytest.mark.parametrize(("column", "message"), [("dya", "nearest names: day"), ("", "no column")])
def test_an_unknown_column_of_periods_is_refused(audit, column, message):
    done = audit("--group sex --over", column)
    assert done.exit_code == 2
    assert message in done.stderr
