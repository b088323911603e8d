import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from dppspark import InputError, MondrianRegressor
from tests.mondrian.oracles import dense_ridge, gaussian_process, raw_table, rmse, waves


@pytest.mark.parametrize("sample_rows", [50, 1000], ids=["from the sample", "from zero"])
@pytest.mark.parametrize(("tol", "close"), [(1e-3, 1e-2), (1e-9, 1e-7)])
def test_weights_equal_a_dense_ridge_solve(sample_rows, tol, close):
    points, labels = waves(400)
    model = MondrianRegressor(30, 3.0, 0.05, None, tol=tol, sample_rows=sample_rows)
    features = model.fit(points, labels).features(points)
    exact = dense_ridge(features, labels, 0.05)
    assert np.linalg.norm(model.weights_ - exact) < close * np.linalg.norm(exact)


def test_predictions_are_features_times_weights_outside_the_range_too():
    points, labels = waves(300)
    model = MondrianRegressor(30, 3.0, 0.1, None).fit(points, labels)
    new = points * 2 - 0.5
    expected = model.features(new) @ model.weights_ + labels.mean()
    np.testing.assert_allclose(model.predict(new), expected)
    assert model.predict([[50.0, 50.0, 50.0]]) == pytest.approx(labels.mean())


def test_the_default_tolerance_predicts_as_well_as_a_dense_solve():
    (points, labels), (new, truth) = waves(2000), waves(2000, seed=1)
    model = MondrianRegressor(100, 2.0, 0.1, None).fit(points, labels)
    exact = model.features(new) @ dense_ridge(model.features(points), labels, 0.1) + labels.mean()
    assert rmse(model.predict(new), truth) == pytest.approx(rmse(exact, truth), rel=0.005)


def test_starting_from_the_sample_saves_iterations_on_a_large_table():
    points, labels = waves(100_000)
    settings = {"n_trees": 16, "lifetime": 2.0, "ridge": 0.3, "scale": None}
    cold = MondrianRegressor(**settings).fit(points, labels)
    warm = MondrianRegressor(**settings, sample_rows=15_000).fit(points, labels)
    assert warm.n_iter_ < 0.6 * cold.n_iter_
    assert rmse(warm.predict(points), labels) < 1.002 * rmse(cold.predict(points), labels)


def test_starting_from_the_sample_ends_at_the_exact_solution():
    points, labels = waves(20_000)
    model = MondrianRegressor(8, 2.0, 0.3, None, sample_rows=3000, tol=1e-6).fit(points, labels)
    features = model.features(points)
    normal = (features.T @ features).toarray() + 0.3 * np.eye(features.shape[1])
    weights = np.linalg.solve(normal, features.T @ (labels - labels.mean()))
    np.testing.assert_allclose(model.predict(points), features @ weights + labels.mean(), atol=3e-4)


def test_a_solver_that_has_not_converged_says_so():
    with pytest.warns(ConvergenceWarning, match="after 3 iterations"):
        model = MondrianRegressor(30, 3.0, 0.01, max_iter=3).fit(*waves(300))
    assert not model.converged_


def test_a_forest_averages_the_shrunken_means_of_cells():
    points, labels = waves(300)
    forest = MondrianRegressor(10, 3.0, 0.5, None, method="forest").fit(points, labels)
    cells = forest.features(points).indices.reshape(300, 10)
    centred = pd.Series(labels - labels.mean())
    trees = [
        centred.groupby(tree).transform(lambda y: y.sum() / (len(y) + 0.5)) for tree in cells.T
    ]
    np.testing.assert_allclose(forest.predict(points), labels.mean() + np.mean(trees, axis=0))


def test_the_kernel_needs_a_shorter_lifetime_than_the_forest():
    points, labels = waves(2000)
    kernel, forest = (
        MondrianRegressor(50, method=method).fit(points, labels) for method in ("kernel", "forest")
    )
    assert kernel.lifetime_ < forest.lifetime_
    assert kernel.curve_.error.min() < forest.curve_.error.min()


@pytest.mark.parametrize(("dimensions", "lifetime"), [(1, 30), (2, 3), (2, 10), (3, 2), (4, 1)])
@pytest.mark.parametrize("scale", [None, "learned"])
def test_the_sweep_recovers_the_lifetime_of_a_gaussian_process(dimensions, lifetime, scale):
    points, labels = gaussian_process(1500, dimensions, lifetime, seed=dimensions)
    model = MondrianRegressor(scale=scale).fit(points, labels)
    assert lifetime / 2 <= model.lifetime_ <= lifetime * 2


@pytest.mark.parametrize(("noise", "uses_all"), [(0.0, True), (0.3, False)])
def test_the_sweep_uses_all_the_trees_only_if_they_limit_its_error(noise, uses_all):
    model = MondrianRegressor().fit(*waves(8000, noise=noise))
    swept = model.curve_.cells[model.curve_.lifetime == model.lifetime_].max()
    assert (swept > model.n_cells_ / 2) == uses_all


def test_the_curve_is_kept_and_plotted():
    model = MondrianRegressor(30, scale=None, max_lifetime=8.0).fit(*waves(500))
    curve = model.curve_
    assert curve.lifetime.max() <= 8
    assert curve.ridge.nunique() > 2
    assert curve.groupby("lifetime").cells.first().is_monotonic_increasing
    chosen = curve[(curve.lifetime == model.lifetime_) & (curve.ridge == model.ridge_)]
    assert chosen.error.item() == model.model_.validation_error
    drawn = model.plot_curve().axes[0].lines[0]
    np.testing.assert_array_equal(drawn.get_ydata(), curve.error)


def test_a_given_lifetime_or_ridge_is_kept_while_the_other_is_chosen():
    data = waves(500)
    assert set(MondrianRegressor(20, lifetime=2.5).fit(*data).curve_.lifetime) == {2.5}
    assert set(MondrianRegressor(20, ridge=0.07).fit(*data).curve_.ridge) == {0.07}


def test_defaults_work_on_a_raw_table():
    (table, labels), (new, truth) = raw_table(3000), raw_table(1000, seed=1)
    model = MondrianRegressor().fit(table, labels)
    assert rmse(model.predict(new), truth) < 0.17
    shares = dict(zip(table.columns, model.feature_importances_, strict=True))
    assert shares["constant"] == 0
    assert shares["irrelevant"] < 0.01
    strange = new.assign(city="Atlantis", tiny=np.nan, bytes=1e30)
    assert np.all((labels.min() < model.predict(strange)) & (model.predict(strange) < labels.max()))


def test_learned_scales_beat_fixed_ones_among_irrelevant_columns():
    points, labels = waves(2500)
    points = np.c_[points, np.random.default_rng(1).standard_cauchy((2500, 20))]
    learned, fixed = (
        rmse(
            MondrianRegressor(50, scale=scale)
            .fit(points[500:], labels[500:])
            .predict(points[:500]),
            labels[:500],
        )
        for scale in ("learned", "minmax")
    )
    assert learned < min(0.13, fixed)


def test_hundreds_of_categories_are_told_apart():
    random = np.random.default_rng(0)
    shops, effects = random.integers(200, size=8000), random.normal(size=200)
    table = pd.DataFrame({"shop": [f"shop {shop}" for shop in shops]})
    labels = effects[shops] + 0.2 * random.normal(size=8000)
    model = MondrianRegressor(50).fit(table[1000:], labels[1000:])
    assert rmse(model.predict(table[:1000]), labels[:1000]) < 0.25


def test_rates_are_learned_from_rows_that_are_nearly_all_copies():
    random = np.random.default_rng(0)
    group = random.integers(3, size=20_000)
    clicked = random.random(20_000) < np.array([0.1, 0.7, 0.3])[group]
    model = MondrianRegressor(50, sample_rows=5000).fit(group[:, None], clicked)
    np.testing.assert_allclose(model.predict([[0], [1], [2]]), [0.1, 0.7, 0.3], atol=0.03)


def test_a_table_loaded_twice_does_not_fool_validation():
    points, labels = waves(1000, noise=0.5)
    once = MondrianRegressor(30).fit(points, labels)
    twice = MondrianRegressor(30).fit(np.tile(points, (2, 1)), np.tile(labels, 2))
    pd.testing.assert_frame_equal(twice.curve_, once.curve_)


def test_the_lifetime_is_shortened_when_the_whole_table_fills_too_many_cells():
    points, labels = waves(20_000, noise=0)
    settings = {"n_trees": 10, "scale": None, "sample_rows": 500, "max_lifetime": 4.0}
    free = MondrianRegressor(**settings).fit(points, labels)
    held = MondrianRegressor(**settings, max_cells=free.n_cells_ - 1).fit(points, labels)
    assert held.lifetime_ < free.lifetime_
    assert held.n_cells_ < free.n_cells_


def test_a_sweep_ends_before_a_max_lifetime_that_would_fill_too_many_cells():
    points, labels = waves(2000)
    model = MondrianRegressor(20, scale=None, max_lifetime=1e6, max_cells=8000).fit(points, labels)
    assert model.curve_.cells.max() <= 8000
    assert rmse(model.predict(points), labels) < 0.2


def test_growing_the_trees_in_stages_changes_no_trial(monkeypatch):
    staged = MondrianRegressor(20, scale=None).fit(*waves(3000))
    monkeypatch.setattr("dppspark.mondrian.selection.sweep._STAGES", [1.0])
    at_once = MondrianRegressor(20, scale=None).fit(*waves(3000))
    pd.testing.assert_frame_equal(staged.curve_, at_once.curve_, check_exact=True)


def test_text_columns_are_expanded_only_a_block_or_a_sample_at_a_time(monkeypatch):
    codes = np.random.default_rng(0).integers(30, size=(8000, 10))
    table, labels = pd.DataFrame(codes).astype("category"), 1.0 * (codes[:, 0] == 3)
    model = MondrianRegressor(5, 0.3, 0.1, None, tol=1e-3)
    expected = model.fit(table, labels).predict(table)
    monkeypatch.setattr("dppspark.mondrian.rows._BLOCK_VALUES", 200_000)
    monkeypatch.setattr("dppspark.mondrian.selection.plan._MAX_SAMPLE_COORDINATES", 200_000)
    tracemalloc.start()
    found = model.fit(table, labels).predict(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000 * 300 * 8  # one copy of all the points
    np.testing.assert_allclose(found, expected, atol=5e-3)


def test_more_trees_than_a_sample_can_hold_are_refused():
    with pytest.raises(InputError, match=r"rows times trees\. Use at most 200,000"):
        MondrianRegressor(300_000).fit(*waves(5000))


@pytest.mark.parametrize("rows", [1, 2, 6, 200])
def test_constant_inputs_or_labels_predict_the_mean(rows):
    points, labels = waves(rows)
    flat_inputs = MondrianRegressor(8).fit(np.ones((rows, 3)), labels)
    np.testing.assert_allclose(flat_inputs.predict(points), labels.mean())
    np.testing.assert_allclose(MondrianRegressor(8).fit(points, [4.0] * rows).predict(points), 4)


def test_the_units_of_inputs_and_labels_hardly_matter():
    points, labels = waves(1500)
    model = MondrianRegressor(50).fit(points[300:] * [1e-12, 1, 1e12], labels[300:] * 1e9 + 1e12)
    predictions = (model.predict(points[:300] * [1e-12, 1, 1e12]) - 1e12) / 1e9
    assert rmse(predictions, labels[:300]) < 0.13


def test_bad_columns_are_named():
    table, labels = raw_table(50)
    with pytest.raises(InputError, match="'tiny' holds inf"):
        MondrianRegressor().fit(table.assign(tiny=np.inf), labels)
    with pytest.raises(InputError, match="'age' holds mixed"):
        MondrianRegressor().fit(table.assign(age=[1.5, "old"] * 25), labels)
    model = MondrianRegressor(5).fit(table, labels)
    with pytest.raises(InputError, match="'city' held categories"):
        model.predict(table.assign(city=3))
    with pytest.raises(InputError, match="'bytes' holds -inf"):
        model.predict(table.assign(bytes=-np.inf))
