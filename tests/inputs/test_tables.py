import datetime
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from battery.tables import SAME_TABLE, clean_table, simulate
from battery.toy import ToyRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from bnpreg import ExtrapolationWarning
from bnpreg._inputs.encoding import encode_rows, encode_training


def encode(X, y=None, **parameters):
    y = np.arange(np.shape(X)[0]) ** 0.5 if y is None else y
    return encode_training(X, y, None, ToyRegressor(**parameters).get_params())[:2]


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def test_numbers_are_standardised_and_levels_are_sorted():
    X = pd.DataFrame({"x": [1, None, 3, 5], "size": ["10", "9", None, "large"]})
    data = encode(X)[1]
    assert_allclose(data.X, [[-(1.5**0.5), 1], [np.nan, 0], [0, np.nan], [1.5**0.5, 2]])
    assert data.levels == [None, ["9", "10", "large"]]
    assert_array_equal(encode(X, standardize=False)[1].X[:, 0], X["x"])


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("convert", [*SAME_TABLE.values(), pa.Table.from_pandas])
def test_a_table_fitted_in_one_form_is_predicted_in_any_other(convert):
    X, y = clean_table()
    encoding, data = encode(X, y)
    assert_array_equal(encode_rows(encoding, convert(X), "model"), data.X)


@pytest.mark.parametrize(
    "convert",
    [
        read_only,
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X.astype(np.float32),
        lambda X: X.astype(">f8"),
        lambda X: X.astype(str),
        lambda X: np.ma.masked_equal(np.nan_to_num(X, nan=-1), -1),
        lambda X: [[Decimal(cell) for cell in row] for row in X],
        lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float)),
    ],
)
def test_forms_of_a_numeric_array(convert):
    X = np.array([[1, 0], [2, np.nan], [4, 1], [np.nan, 1], [9, 0]])
    given = convert(X)
    assert_array_equal(encode(given)[1].X, encode(X)[1].X)


def test_the_callers_arrays_are_neither_changed_nor_kept(rng):
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    before = X.copy(), y.copy()
    data = encode(X, y, standardize=False)[1]
    assert_array_equal(np.c_[X, y], np.c_[before])
    assert not np.shares_memory(data.X, X)
    assert not any(np.shares_memory(part, y) for part in (data.y, data.lower, data.upper))


@pytest.mark.parametrize(("shift", "scale"), [(0, 1e-9), (0, 1e9), (1e9, 1), (0, 1e-200)])
def test_units_are_removed(shift, scale, rng):
    X = rng.normal(size=(50, 2))
    assert_allclose(encode(shift + scale * X)[1].X, encode(X)[1].X, atol=1e-6)


@pytest.mark.parametrize("listed", [["b"], [1], [-1], [False, True], np.array(["b"])])
def test_categorical_features_by_name_position_or_mask(listed):
    X = pd.DataFrame({"a": [1, 2, 3], "b": [2**60, 2**60 + 1, 2**60]})
    assert encode(X, categorical_features=listed)[1].n_levels.tolist() == [0, 2]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_long_integer_codes_stay_distinct_beside_missing_cells(frame):
    codes = [2**60, None, 2**60 + 1]
    X = frame({"id": pd.array(codes, "Int64") if frame is pd.DataFrame else codes})
    assert_array_equal(encode(X, categorical_features=["id"])[1].X[:, 0], [0, np.nan, 1])


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        ([1, 2], [1.0, 2.0]),
        ([1, 2], ["1", "2"]),
        (["1.0", "2.0"], [1, 2]),
        ([False, True], [0, 1]),
        ([0.1, 0.2], np.float32([0.1, 0.2])),
    ],
)
def test_a_level_is_recognised_however_it_is_written(fitted, given):
    encoding = encode(pd.DataFrame({"g": fitted}), categorical_features=["g"])[0]
    assert_array_equal(encode_rows(encoding, pd.DataFrame({"g": given}), "model")[:, 0], [0, 1])


def test_levels_that_spell_one_number_differently_stay_apart():
    assert_array_equal(encode(pd.DataFrame({"g": ["1", "01", "1.0"]}))[1].X[:, 0], [1, 0, 2])


def test_a_wild_value_keeps_its_order_and_leaves_the_scale_alone(rng):
    X = np.r_[rng.normal(size=200), 1e6, 1e12][:, None]
    encoded = encode(X)[1].X[:, 0]
    assert encoded[:200].std() == pytest.approx(1)
    assert encoded[:200].max() < encoded[200] < encoded[201] < 40


def test_columns_that_taught_nothing_change_nothing():
    encoding = encode(np.array([[3.0, np.nan]] * 5))[0]
    assert_array_equal(encode_rows(encoding, [[-7, 2]], "model"), [[0, np.nan]])


def test_only_far_values_warn_and_the_warning_points_at_the_caller():
    X, y = simulate(50)
    model = ToyRegressor().fit(X, y)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.predict(X.assign(a=2 * X["a"]))
    for method in (model.predict, model.predict_distribution):
        with pytest.warns(ExtrapolationWarning, match="'a' has 1 value.*-9999") as caught:
            method(X[:1].assign(a=-9999))
        assert caught[0].filename == __file__


def test_many_levels_become_scores_that_do_not_leak(rng):
    codes = rng.integers(300, size=1500)
    effects, noise = rng.normal(size=300), rng.normal(size=1500)
    X = pd.DataFrame({"g": pd.Categorical(codes)})
    encoding, data = encode(X, effects[codes] + 0.5 * noise)
    assert data.n_levels.tolist() == [0]
    assert np.corrcoef(encode_rows(encoding, X, "model")[:, 0], effects[codes])[0, 1] > 0.9
    assert abs(np.corrcoef(encode(X, noise)[1].X[:, 0], noise)[0, 1]) < 0.1
    assert np.isnan(encode_rows(encoding, pd.DataFrame({"g": [999]}), "model")).all()


def column(values):
    return pd.DataFrame({"ok": np.arange(len(values)), "bad": values})


BAD_TABLES = {
    "infinity": (column([1, np.inf]), "'bad' of X contains infinity"),
    "huge": (column([1, 1e200]), "'bad' of X contains infinity or a value beyond"),
    "huge integer": (column(pd.Series([1, 10**400], dtype=object)), "'bad'"),
    "complex": (column([1j, 2]), "Complex data not supported.*'bad'"),
    "dates": (column(pd.date_range("2020", periods=3)), "'bad' holds dates.*Convert"),
    "date objects": (column([datetime.date(2020, 1, 1)] * 2), "'bad' holds dates"),
    "durations": (column(pd.to_timedelta([1, 2], "D")), "'bad' holds dates or durations"),
    "periods": (column(pd.period_range("2020", periods=3, freq="M")), "'bad' holds dates"),
    "polars dates": (pl.DataFrame({"bad": [datetime.date(2020, 1, 1)] * 2}), "'bad' holds dates"),
    "dates as text": (column([f"2020-01-{d:02}" for d in range(1, 29)] * 3), "'bad' holds dates"),
    "free text": (column([f"note {i}" for i in range(99)]), "'bad' looks like free text.*Drop"),
    "stray text": (column([1.5, "n/a", 2.5]), "'bad' looks numeric but holds text, such as 'n/a'"),
    "numbers as text": (column([f"{i}.5" for i in range(30)] + ["?"]), r"such as '\?'"),
    "levels": (column(pd.Categorical(range(50_001))), "'bad' has 50001 levels.*limit is 50000"),
    "columns": (np.zeros((2, 2001)), "limit is 2000"),
    "sparse": (csr_array(np.eye(3)), r"X.toarray\(\)"),
    "one axis": (np.zeros(3), "Reshape your data"),
    "three axes": (np.zeros((3, 2, 2)), "Expected a 2D table"),
    "no rows": (np.zeros((0, 2)), "0 sample"),
    "no columns": (np.zeros((2, 0)), "0 feature"),
    "repeated names": (column([1, 2]).set_axis(["bad", "bad"], axis=1), "'bad'"),
}


@pytest.mark.parametrize("case", BAD_TABLES)
def test_a_bad_table_is_refused_by_name(case):
    X, message = BAD_TABLES[case]
    with pytest.raises(ValueError, match=message):
        encode(X)


def test_a_lazy_frame_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match=r"collect\(\)"):
        ToyRegressor().fit(pl.LazyFrame({"a": [1, 2]}), [1, 2])


def test_a_bad_table_to_predict_is_refused():
    X, y = simulate(20)
    model = ToyRegressor().fit(X, y)
    for table, message in [
        (X[["b", "a", "g"]], "same order"),
        (X.rename(columns={"a": "A"}), "unseen at fit time:\n- A"),
        (X[["a", "g"]], "now missing:\n- b"),
        (X.assign(a="high"), "'a' must hold numbers"),
        (X.assign(b=-np.inf), "'b' of X contains infinity"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(table)


@pytest.mark.parametrize(
    "parameters",
    [
        {"categorical_features": ["c"]},
        {"categorical_features": [3]},
        {"categorical_features": [True]},
        {"categorical_features": "g"},
        {"n_chains": 0},
        {"n_draws": 1.5},
        {"n_warmup": -1},
        {"thin": 0},
        {"n_jobs": 0},
        {"random_state": -1},
        {"resolution": 0},
        {"resolution": np.inf},
        {"y_transform": "log"},
        {"y_bounds": (1,)},
        {"y_bounds": (9, -9)},
        {"y_bounds": (np.nan, None)},
        {"y_bounds": (0, None)},
    ],
)
def test_a_bad_parameter_is_refused_by_name(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        ToyRegressor(**parameters).fit(*simulate(20))
