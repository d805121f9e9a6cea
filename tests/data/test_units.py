"""Repeated people and copied rows are found, and ordinary columns are not taken for them."""

import numpy as np
import pandas as pd
import pytest

from fairteach.data.reading import open_table
from fairteach.data.settings import Dialect, Layout
from fairteach.data.simulate import simulate
from fairteach.data.units import joined, repeats_of

PEOPLE = simulate(600, 0)
PERSON = np.arange(600).repeat(4)
VISITS = PEOPLE.iloc[PERSON].reset_index(drop=True)
ROWS = simulate(2400, 1)


def found_in(rows, tmp_path=None, **layout):
    if tmp_path:
        rows.to_csv(tmp_path / "rows.csv", index=False)
    raw = open_table(tmp_path / "rows.csv" if tmp_path else rows, Dialect())
    return repeats_of(raw, Layout(label="hired", group=["team"], **layout), raw.values("hired"))


def same_partition(first, second):
    return np.array_equal(pd.factorize(first)[0], pd.factorize(second)[0])


@pytest.mark.parametrize("in_a_file", [False, True])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("patient_id", 1000 + PERSON),
        ("CustomerNo", 7 * PERSON),
        ("who", [f"k{n}x" for n in PERSON]),
        ("ref", 48_000_000 + 977 * PERSON),
        ("subject", pd.Categorical(PERSON)),
    ],
)
def test_an_identifier_is_found_by_its_name_or_by_its_values(name, values, in_a_file, tmp_path):
    rows = ROWS.assign(team=VISITS["team"], **{name: values})
    found = found_in(rows, tmp_path if in_a_file else None)
    assert found.identifiers == [name]
    assert same_partition(found.unit, PERSON)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("admission_type_id", np.arange(2400) % 8),
        ("branch_id", np.arange(2400) % 42),
        ("postcode", [f"p{n % 300}" for n in range(2400)]),
        ("height", np.arange(2400) % 150 + 150 * (ROWS["team"] == "b")),
        ("row_id", np.arange(2400)),
    ],
)
def test_a_category_or_a_measurement_is_none(name, values):
    found = found_in(ROWS.assign(**{name: values}))
    assert (list(found.identifiers), found.n_units) == ([], 2400)


@pytest.mark.parametrize("nobody", ["", "NA", "0"])
def test_rows_with_no_identifier_stand_alone(nobody, tmp_path):
    ids = np.where(PERSON < 100, nobody, PERSON.astype(str))
    assert found_in(VISITS.assign(patient_id=ids), tmp_path).n_units == 400 + 500


def test_a_second_identifier_does_not_chain_all_rows_together(rng):
    found = found_in(VISITS.assign(doctor_id=rng.integers(60, size=2400), patient_id=PERSON))
    assert (found.identifiers, found.n_units) == (["patient_id"], 600)


def test_people_are_found_with_no_identifier_though_a_column_changes(rng):
    found = found_in(VISITS.assign(pulse=rng.normal(70, 8, 2400).round(1)))
    assert found.copied == ("income", "hours")
    assert (pd.Series(found.unit).groupby(PERSON).nunique() == 1).all()
    assert found.n_units > 590


def test_rows_that_are_equal_by_chance_are_no_copies():
    assert found_in(ROWS[["job", "region", "age", "team", "hired"]]).n_units == 2400


def test_split_by_overrides_what_would_be_found():
    found = found_in(VISITS.assign(patient_id=PERSON, site=PERSON % 7), split_by="site")
    assert (found.identifiers, found.n_units) == (["site"], 7)


def test_units_that_share_any_key_are_one():
    unit = joined(np.array([0, 0, 1, 1, -1, -1]), np.array([-1, 5, 5, -1, -1, 2]))
    assert same_partition(unit, np.array([0, 0, 0, 0, 1, 2]))
