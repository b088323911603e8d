import numpy as np
import pandas as pd
import pytest

from dppspark import InputError, MondrianFeatures, MondrianRegressor
from tests.mondrian.oracles import gram, laplace, waves


def test_each_row_has_one_equal_entry_per_tree():
    points, _ = waves(200)
    mapping = MondrianFeatures(25, 3.0).fit(points[:100])
    features = mapping.transform(points * 3 - 1)
    assert features.has_canonical_format
    np.testing.assert_array_equal(features.getnnz(axis=1), 25)
    np.testing.assert_allclose(features.data, 0.2)
    np.testing.assert_array_equal(features.indices, mapping.apply(points * 3 - 1).ravel())


def test_features_do_not_depend_on_row_order_or_blocks(monkeypatch):
    points, _ = waves(500)
    expected = MondrianFeatures(10, 2.0, "standard").fit(points).apply(points)
    monkeypatch.setattr("dppspark.mondrian.rows.BLOCK_ROWS", 37)
    found = MondrianFeatures(10, 2.0, "standard").fit(points[::-1]).apply(points)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("scale", "factors"),
    [
        ("minmax", lambda x: 1 / np.ptp(x, axis=0)),
        ("standard", lambda x: 1 / x.std(axis=0)),
        ([0.002, 0.0, 5.0], lambda x: [0.002, 0.0, 5.0]),
    ],
)
def test_scales(scale, factors):
    points = waves(20)[0] * [1e3, 1.0, 0.1]
    features = MondrianFeatures(4000, 0.5, scale).fit_transform(points)
    np.testing.assert_allclose(gram(features), laplace(points * factors(points), 0.5), atol=0.035)


def test_categories_are_two_apart_and_a_null_is_one_from_the_median():
    table = pd.DataFrame({"size": [1.0, 1.0, np.nan], "colour": ["red", "blue", "red"]})
    features = MondrianFeatures(4000, 0.5).fit_transform(table)
    np.testing.assert_allclose(gram(features)[0], np.exp([0, -1, -0.5]), atol=0.03)


def test_too_many_cells_are_refused_before_all_trees_are_grown():
    points = waves(5000)[0] * 1e6
    with pytest.raises(InputError, match=r"max_cells = 20,000 .* Shorten the lifetime"):
        MondrianFeatures(n_trees=1_000_000, max_cells=20_000).fit(points)


@pytest.mark.parametrize("estimator", [MondrianFeatures, MondrianRegressor])
def test_a_large_limit_is_judged_from_the_first_trees(estimator):
    # Counting up to this limit would take minutes.
    with pytest.raises(InputError, match="max_cells = 100,000,000 "):
        estimator(100_000, 1e6, max_cells=10**8).fit(*waves(3000))


def test_text_in_an_array_is_refused_with_advice():
    with pytest.raises(InputError, match="Pass text columns in a pandas DataFrame"):
        MondrianFeatures().fit([["red", 1.0]])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_trees": 0}, "n_trees: found 0"),
        ({"n_trees": 2**20}, "the limit is 1,048,575"),
        ({"lifetime": "auto"}, "lifetime: found 'auto'"),
        ({"lifetime": np.inf}, "lifetime: found inf"),
        ({"scale": "minmx"}, "did you mean 'minmax'"),
        ({"scale": "learned"}, "needs labels"),
        ({"scale": [1, 2]}, "2 factors for 3 columns"),
        ({"scale": [1, -2, 1]}, "a factor of 0 or more"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        MondrianFeatures(**settings).fit(waves(10)[0])


def test_too_many_columns_are_refused():
    with pytest.raises(InputError, match="2,001 input columns; the limit is 2,000"):
        MondrianFeatures().fit(np.zeros((2, 2001)))


def test_too_many_axes_are_refused():
    table = pd.DataFrame(np.tile(np.arange(32).astype(str)[:, None], 313))
    with pytest.raises(InputError, match=r"10,016 axes, .* 313 text columns; the limit is 10,000"):
        MondrianFeatures().fit(table)
