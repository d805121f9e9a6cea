"""However a table is held, typed or spelt, `GFTClassifier` makes the same of it."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fairteach import GFTClassifier
from fairteach.data.simulate import simulate
from fairteach.data.spelling import TEXT

pytestmark = pytest.mark.filterwarnings("ignore:No group was given")
X = simulate(400, 0)
Y = X.pop("hired")
DAYS = (X["income"] * 10).round()
X = X.assign(
    senior=X["age"] > 50,
    shift=(X["hours"] > 38).map({True: "True", False: "False"}).mask(X["job"] == "care", "maybe"),
    joined=pd.Timestamp("2023-01-01") + pd.to_timedelta(DAYS, "D"),
    tenure=pd.to_timedelta(X["age"] * 24, "h").mask(X.index == 3),
    team=X["team"] == "a",
)
NUMBERS = X[["age", "income", "hours"]]
SPELLINGS = {
    "float32": X.astype({"income": "float32", "hours": "float32"}),
    "case": X.assign(job=X["job"].str.upper() + " ").rename(columns=str.title),
    "order": X.iloc[:, ::-1],
    "dates as text": X.assign(joined=X["joined"].dt.strftime("%Y-%m-%d")),
    "dates as objects": X.assign(joined=X["joined"].dt.date),
    "time zone": X.assign(joined=X["joined"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    "units": X.assign(tenure=X["tenure"].dt.as_unit("ms"), joined=X["joined"].dt.as_unit("s")),
    "0 and 1": X.astype({"senior": int, "team": float}).replace({"True": "1", "False": "0"}),
    "all as text": X.astype(TEXT),
    "nullable": X.convert_dtypes(),
    "categories": X.astype({"job": "category", "team": "category"}),
    "arrow": pa.Table.from_pandas(X),
    "dict": {name: X[name].to_numpy() for name in reversed(X.columns)},
    "records": X.to_dict("records"),
}


@pytest.fixture(scope="module")
def model():
    return GFTClassifier(group_columns="team", max_gap=0.5, random_state=0).fit(X, Y)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_new_rows_are_read_as_the_training_rows_were(model, spelling):
    np.testing.assert_array_equal(model.predict_proba(SPELLINGS[spelling]), model.predict_proba(X))
    assert model.groups_ == ["False", "True"]


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (NUMBERS.to_numpy(), Y.map({0: "No", 1: "yes"}).tolist()),
        (NUMBERS.to_numpy().tolist(), 2 * Y - 1),
        (NUMBERS.to_numpy().astype(str), Y.astype("boolean")),
        (NUMBERS.to_numpy(object), Y.to_numpy(object)),
        (pa.Table.from_pandas(NUMBERS), pa.array(Y)),
        (pd.DataFrame({"vector": list(NUMBERS.to_numpy())}), Y.astype("category")),
    ],
)
def test_any_container_trains_the_same_model(x, y):
    expected = GFTClassifier().fit(NUMBERS, Y).predict_proba(NUMBERS)
    fitted = GFTClassifier().fit(x, y)
    np.testing.assert_allclose(fitted.predict_proba(x), expected)
    assert set(fitted.predict(x)) == set(np.asarray(y))


def test_tensors_train_the_same_model():
    torch = pytest.importorskip("torch")
    x = torch.tensor(NUMBERS.to_numpy("float32"), requires_grad=True)
    expected = GFTClassifier().fit(NUMBERS, Y).predict_proba(NUMBERS)
    np.testing.assert_allclose(GFTClassifier().fit(x, torch.tensor(Y)).predict_proba(x), expected)


def test_what_is_masked_is_missing():
    masked = np.ma.masked_greater(NUMBERS.to_numpy(), 60)
    missing = NUMBERS.mask(NUMBERS > 60).to_numpy()
    fitted = GFTClassifier().fit(masked, Y)
    np.testing.assert_array_equal(fitted.predict_proba(masked), fitted.predict_proba(missing))


def test_columns_named_by_numbers_are_matched_by_name_and_arrays_by_position():
    x = NUMBERS.set_axis([2, 0, 1], axis=1)
    fitted = GFTClassifier().fit(x, Y)
    for same in (x[[0, 1, 2]], x.to_numpy()):
        np.testing.assert_array_equal(fitted.predict_proba(same), fitted.predict_proba(x))


@pytest.mark.parametrize("start", [pd.Timestamp("2023-01-01"), pd.Timedelta(0)])
def test_dates_and_durations_are_features_and_never_identifiers(start, rng):
    days = pd.Series(rng.permutation(400))
    x = pd.DataFrame({"when": (start + pd.to_timedelta(days, "D")).mask(days == 0)})
    assert GFTClassifier().fit(x, days > 200).score(x, days > 200) > 0.98


def test_a_value_far_outside_the_training_range_gets_a_warning(model):
    with pytest.warns(UserWarning, match="`hours` is far outside the training .* in 400 of 400"):
        model.predict(X.assign(hours=X["hours"] + 100))
    with pytest.warns(UserWarning, match=r"`joined` .* range of 2023-.* \(such as 1970-01-01"):
        model.predict(X[:1].assign(joined=pd.Timestamp(0)))
    model.predict(X.assign(hours=X["hours"].max() + 1))  # here, a warning would be an error


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (X.assign(tenure=X["tenure"].dt.days), "`tenure` must hold durations, and holds numbers"),
        (X.assign(joined="1/2/2023"), "`joined`: it is unclear whether `1/2/2023` starts with"),
        (X.assign(age=np.inf), "`age` is unreadable"),
        (X.drop(columns="age"), "now missing:\n- age"),
    ],
)
def test_what_would_be_misread_is_refused(model, x, message):
    with pytest.raises(ValueError, match=message):
        model.predict(x)
