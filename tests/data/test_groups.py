"""Groups are read alike at every entry point."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import fairteach as command

from fairteach import GFTClassifier, audit, audit_samples, flip_test, teach
from fairteach.data.groups import likely_typos, usual_values
from fairteach.data.selection import constrained, joint_names, reference_among
from fairteach.errors import InputError

WIDE_SOUTH = "".join(chr(ord(letter) + 0xFEE0) for letter in "south")
NAMED = "`south.` (3 rows) is a likely typo of `south`"


@pytest.fixture
def rows():
    """Half of each region has `x` above 0. So has none of the three rows of `south.`."""
    rng = np.random.default_rng(0)
    region = ["South ", "SOUTH", WIDE_SOUTH, " south"] + ["south"] * 196 + ["north"] * 200
    x = np.r_[np.tile([1, -1], 200), -1, -1, -1] * rng.uniform(0.1, 2, 403).round(2)
    y = (x + rng.normal(size=403) > 0).astype(int)
    return pd.DataFrame({"x": x, "region": region + ["south."] * 3, "y": y})


@pytest.mark.parametrize(
    ("typo", "meant"),
    [
        ("south.", "south"),
        ("F,", "F"),
        ("femal", "Female"),
        ("femaale", "female"),
        ("famale", "female"),
        ("south-", "south"),
        ("(south)", "south"),
        ("mael", "male"),
        ("non binary", "non-binary"),
        ("Asain American", "Asian American"),
        ("Bogota", "Bogotá"),
        ("18-24.", "18-24"),
    ],
)
def test_a_near_miss_is_a_typo_only_if_it_is_tiny(typo, meant):
    assert likely_typos({meant: 500, typo: 3}) == {typo: (typo, 3, meant, 500)}
    assert not likely_typos({meant: 500, typo: 100})
    assert not likely_typos({meant: 20, typo: 3})


@pytest.mark.parametrize(
    "pair",
    [
        "Asian/Asian American",
        "Group A/Group B",
        "GroupA/GroupB",
        "18-24/18-25",
        "1.5/15",
        "-1/1",
        "65/65+",
        "A+/A-",
        "A/A-",
        "<=50K/>50K",
        "Type II/Type III",
        "Austria/Australia",
        "male/female",
        "Niger/Nigeria",
        "Iran/Iraq",
        "Gambia/Zambia",
        "Latino/Latina",
        "typical/atypical",
        "华东地区/华南地区",
    ],
)
def test_real_groups_with_similar_names_are_no_typos(pair):
    first, second = pair.split("/")
    assert not likely_typos({first: 500, second: 3})
    assert not likely_typos({first: 3, second: 500})


def test_a_replaced_letter_is_no_typo_in_a_group_that_can_be_measured():
    assert not likely_typos({"Ireland": 50_000, "Iceland": 25})
    assert likely_typos({"Ireland": 50_000, "Ireland.": 40})


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_merged_values_keep_their_type_index_and_gaps(dtype):
    column = pd.Series(["f ", "F", None, "F", "m"], list("abcde"), dtype)
    expected = pd.Series(["F", "F", None, "F", "m"], list("abcde"), column.dtype)
    pd.testing.assert_series_equal(usual_values(column), expected)


def test_an_arrow_dictionary_may_have_values_that_no_row_has():
    column = pd.Series(pd.arrays.ArrowExtensionArray(pa.array([*"xFFfm"]).dictionary_encode()))
    assert usual_values(column[1:]).tolist() == [*"FFFm"]


def test_an_audit_merges_spellings_and_lists_a_typo_without_comparing_it(rows):
    result = audit(rows["y"], rows["x"] > 0, sensitive_features=rows["region"], y_score=rows["x"])
    assert result.by_group["count"].to_dict() == {"north": 200, "south": 200, "south.": 3}
    assert result.by_group.loc["south.", "positive_rate"] == 0
    assert result.four_fifths
    assert "Took `South ` as `south`, and so on." in result.notes
    assert any(NAMED in note for note in result.notes)
    tidy = rows[:400].assign(region=np.repeat(["south", "north"], 200))
    clean = audit(tidy["y"], tidy["x"] > 0, sensitive_features=tidy["region"], y_score=tidy["x"])
    compared = ["difference", "high", "ratio"]
    criteria = clean.gaps.index.drop("calibration")  # its bins are tenths of all the scores
    pd.testing.assert_frame_equal(
        result.gaps.loc[criteria, compared], clean.gaps.loc[criteria, compared], rtol=1e-3
    )


def test_a_real_small_group_sets_the_gap(rows):
    result = audit(None, rows["x"] > 0, sensitive_features=rows["region"].replace("south.", "s"))
    assert result.gaps.loc["demographic_parity", "difference"] == 0.5


def test_a_typo_is_not_one_of_the_two_groups_that_an_audit_needs(rows):
    rows = rows[rows["region"] != "north"]
    with pytest.raises(InputError, match=r"likely typo .* nothing to compare"):
        audit(None, rows["x"] > 0, sensitive_features=rows["region"])


def test_an_intersection_keeps_its_types_and_is_judged_by_column(rows):
    groups = rows[["region"]].assign(band=np.arange(403) // 2 % 2)
    result = audit(None, rows["x"] > 0, sensitive_features=groups)
    assert list(result.compared.index) == [("north", 0), ("north", 1), ("south", 0), ("south", 1)]
    assert list(result.typos) == [("south.", 0), ("south.", 1)]
    assert sum(NAMED in note for note in result.notes) == 1


@pytest.mark.parametrize("columns", [["region"], ["region", "band"]])
def test_a_typo_with_enough_rows_is_not_constrained(columns):
    region = np.repeat(["north", "south", "south,"], [4000, 4000, 80])
    groups = pd.DataFrame({"region": region, "band": np.arange(8080) // 2 % 2})
    names, notes = constrained(pd.Series(np.arange(8080) % 2), joint_names(groups[columns]), 30)
    assert len(names) == 2 * len(columns)
    assert len(notes) == 1
    assert "`south,` (80 rows) is a likely typo" in notes[0]


def test_a_reference_is_found_in_any_spelling():
    assert reference_among(["north,F", "south,F"], f"{WIDE_SOUTH}, f") == "south,F"


def test_the_command_agrees_and_leaves_a_typo_out_of_its_limits(rows, tmp_path):
    rows.to_csv(tmp_path / "rows.csv", index=False)
    words = ["audit", tmp_path / "rows.csv", "--prediction", "x>0", "--group", "region"]
    done = command(*words, "--reference", "SOUTH", "--fail-above", "demographic_parity=0", "--json")
    report = json.loads(done.stdout)
    assert done.exit_code == 0
    assert report["typos"]["south."]["meant"] == "south"
    assert list(report["reference"]["rates"]["positive_rate"]) == ["north"]
    assert "Not compared, as likely typos: `south.`" in command(*words).stdout


@pytest.mark.parametrize("has_groups", [True, False])
def test_an_audit_of_samples_leaves_a_typo_out_and_still_finds_its_copies(rows, has_groups):
    real, generated = np.random.default_rng(0).normal(size=(2, 403, 2))
    generated[7] = real[402]
    groups = rows["region"].replace("south.", "NORTH") if has_groups else None
    result = audit_samples(
        real, generated, real_groups=rows["region"], generated_groups=groups, max_samples=40
    )
    assert result.by_group["real_count"].to_dict() == {"north": 200, "south": 200}
    assert result.gaps["delta"].notna().all()
    assert any(NAMED in note for note in result.notes)
    assert (7, 402, True) in result.copies.pairs.itertuples(index=False)


def test_a_flip_test_moves_people_into_the_usual_spelling(rows):
    X = rows.drop(columns="y")
    X.loc[100, "region"] = "SOUTH"  # the middle row, which lends its group to the others

    def is_southern(X):
        return X["region"] == "south"

    result = flip_test(is_southern, X, group_columns="region")
    assert set(result.rows["to"]) == {"north", "south"}
    assert result.by_group.loc[("north", "south"), "rate"] == 1
    assert any(NAMED in note for note in result.notes)
    shouted = X.assign(region=X["region"].str.upper())
    again = flip_test(is_southern, shouted, group_columns="region", generator=result.generator)
    assert again.by_group["rows"].to_dict() == {("NORTH", "SOUTH"): 200, ("SOUTH", "NORTH"): 200}


@pytest.mark.parametrize("as_column", [True, False])
def test_the_classifier_names_a_typo_and_does_not_constrain_it(rows, as_column):
    model = GFTClassifier(group_columns="region" if as_column else None, min_group=1, max_gap=0.5)
    X = rows[["x", "region"] if as_column else ["x"]]
    rows.loc[400:, "y"] = [0, 1, 0]
    with pytest.warns(UserWarning, match="`south.` .* is a likely typo of `south`"):
        model.fit(X, rows["y"], sensitive_features=None if as_column else rows["region"])
    assert model.groups_ == ["north", "south"]


def test_teach_names_a_typo_that_only_a_held_out_row_has(rows):
    rows = rows[:400].copy()
    rows.loc[4:44, "region"] = [f"south{'.' * dots}" for dots in range(1, 42)]
    result = teach(rows, label="y", group="region", max_gap=0.5, reference=WIDE_SOUTH)
    assert result.report.to_json().count("is a likely typo of `south`") == 41


def test_invisible_marks_split_no_group():
    groups = ["north"] * 100 + ["south"] * 97 + ["south\u200b", "\ufeffsouth", "south\u200e"]
    result = audit(None, np.arange(200) % 2, sensitive_features=groups)
    assert result.by_group["count"].to_dict() == {"north": 100, "south": 100}
