"""The flip test by way of a file: `counterfactuals`, and then `flip-test`."""

import json

import pandas as pd
import pytest
from helpers import fairteach

from fairteach import flip_test
from fairteach.data.simulate import simulate


def hiring(n_rows):
    return simulate(n_rows, 0, 2).drop(columns="hired")


def by_proxy(X):
    return X["income"] > 52


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flips")
    hiring(1200).assign(team=lambda X: X["team"].replace({"a": "=a", "b": "<b>"})).to_csv(
        folder / "people.csv", index=False
    )
    options = ["--group", "team", "--fixed", "age", "--save-generator", folder / "kept"]
    done = fairteach(
        "counterfactuals", folder / "people.csv", *options, "--out", folder / "all.csv"
    )
    assert done.exit_code == 0, done.output
    return folder, pd.read_csv(folder / "all.csv").assign(decision=lambda X: by_proxy(X) * 1)


def read_back(rows, folder, *options):
    rows.to_csv(folder / "scored.csv", index=False)
    return fairteach("flip-test", folder / "scored.csv", "--prediction", "decision", *options)


def test_a_scored_file_is_matched_by_its_key_and_gives_what_python_does(scored, tmp_path):
    folder, rows = scored
    people = pd.read_csv(folder / "people.csv")
    result = flip_test(by_proxy, people, group_columns="team", generator=folder / "kept")
    mixed = (
        pd.concat([rows, rows[:50]]).sample(frac=1, random_state=0).filter(regex="flip_|decision")
    )
    from_file = json.loads(
        read_back(mixed, tmp_path, "--json", "--out", tmp_path / "p.html").stdout
    )
    assert from_file["rate"] == result.rate > 0.3
    assert [flip["row"] for flip in from_file["flipped"]] == list(
        result.rows.query("flipped")["row"]
    )
    assert {pair["to"] for pair in from_file["by_group"]} == {"=a", "<b>"}
    assert "<td>&lt;b&gt;</td>" in (tmp_path / "p.html").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[rows["flip_row"] != 3], "lacks"),
        (
            lambda rows: pd.concat([rows, rows[:1].assign(decision=lambda X: 1 - X["decision"])]),
            "twice",
        ),
        (lambda rows: rows.drop(columns="flip_to"), "no column `flip_to`"),
        (lambda rows: rows.assign(flip_version="real"), "were changed"),
        (lambda rows: rows.assign(flip_to="c"), "were changed"),
        (lambda rows: rows.assign(flip_lines=rows["flip_line"]), "several runs"),
        (
            lambda rows: rows.assign(decision=rows["decision"].mask(rows.index == 4)),
            "missing in 1 rows",
        ),
    ],
)
def test_a_scored_file_that_is_not_whole_is_refused(scored, tmp_path, change, message):
    done = read_back(change(scored[1]), tmp_path)
    assert done.exit_code == 2
    assert message in done.output


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_range_as_the_group_moves_into_that_range_and_real_rows_stay(tmp_path, suffix):
    rows = hiring(600).assign(pay=lambda X: X["income"].map("${:,.2f}".format), code=2**60 + 1)
    getattr(rows, f"to_{suffix}")(source := tmp_path / f"in.{suffix}", index=False)
    done = fairteach(
        "counterfactuals", source, "--group", "age<=40", "--out", tmp_path / f"out.{suffix}"
    )
    assert done.exit_code == 0, done.output
    lines = getattr(pd, f"read_{suffix}")(tmp_path / f"out.{suffix}")
    moved = lines[lines["flip_version"] == "counterfactual"]
    real = lines[lines["flip_version"] == "real"]
    assert ((moved["age"] <= 40) == (moved["flip_to"] == "age<=40")).all()
    assert set(moved["pay"]) <= set(rows["pay"])
    pd.testing.assert_frame_equal(real[rows.columns].reset_index(drop=True), rows)


def test_the_terminal_has_the_answer_and_only_the_page_lists_people(scored, tmp_path):
    printed = read_back(scored[1], tmp_path, "--out", tmp_path / "p.html").stdout
    page = (tmp_path / "p.html").read_text()
    verbose = read_back(scored[1], tmp_path, "--verbose").stdout
    assert "of decisions would change" in printed.splitlines()[0]
    assert "would gain `decision`" in printed
    assert len(printed.split()) < 110
    first_screen, _, detail = page.partition("<details")
    assert "of decisions would change" in first_screen
    assert (first_screen.count("<img"), first_screen.count("<table")) == (1, 0)
    for title in ["By group and direction", "Which columns carried", "How realistic"]:
        assert title in verbose
        assert title in detail
        assert title not in printed
    assert "Who flips" in detail
    assert "Who flips" not in verbose


def test_counterfactuals_says_what_it_wrote_and_whom_it_left_out(tmp_path):
    rows = hiring(300)
    rows.loc[:4, "team"] = "few"
    rows.to_csv(tmp_path / "in.csv", index=False)
    words = ["counterfactuals", tmp_path / "in.csv", "--group", "team", "--out", tmp_path / "o.csv"]
    printed = fairteach(*words).stdout
    assert "versions of 295 rows" in printed.splitlines()[0]
    assert "`few` (5 rows)" in printed
    assert "These stay as they are" not in printed
    assert "These stay as they are" in fairteach(*words, "--verbose").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--drop", "team"], "both the group and left out"),
        (["--generator", "kept", "--fixed", "age"], "has its own --fixed"),
        ([], "`flip_row` has a name that the key needs"),
        (["--drop", "flip_row", "--drop", "age"], "no column to move"),
    ],
)
def test_counterfactuals_names_what_is_wrong_with_its_options(tmp_path, options, message):
    hiring(100)[["team", "age"]].assign(flip_row=1).to_csv(tmp_path / "in.csv", index=False)
    options = ["--group", "team", "--out", tmp_path / "out.csv", *options]
    done = fairteach("counterfactuals", tmp_path / "in.csv", *options)
    assert done.exit_code == 2
    assert message in done.output


def test_a_scored_parquet_file_may_have_numbers_as_its_groups(tmp_path):
    hiring(300).assign(team=lambda X: (X["team"] == "b") * 2).to_csv(tmp_path / "in.csv")
    fairteach(
        "counterfactuals", tmp_path / "in.csv", "--group", "team", "--out", tmp_path / "o.csv"
    )
    pd.read_csv(tmp_path / "o.csv").to_parquet(tmp_path / "scored.parquet")
    done = fairteach(
        "flip-test", tmp_path / "scored.parquet", "--prediction", "income>52", "--json"
    )
    result = json.loads(done.stdout)
    assert {pair["to"] for pair in result["by_group"]} == {"0", "2"}
    assert result["columns"]["income"] == 1
