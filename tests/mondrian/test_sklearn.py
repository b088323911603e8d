import doctest

import pytest
from sklearn.utils.estimator_checks import check_estimator

from dppspark import MondrianFeatures, MondrianRegressor
from dppspark.mondrian import estimators


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [MondrianFeatures(), MondrianRegressor(), MondrianRegressor(20, method="forest")],
    ids=repr,
)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_fail=None)
    others = {r["check_name"]: r["exception"] for r in results if r["status"] != "passed"}
    # scikit-learn runs this check only when SciPy's array API support is switched on.
    others.pop("check_array_api_input", None)
    assert not others


def test_docstring_examples():
    failed, attempted = doctest.testmod(estimators)
    assert attempted
    assert not failed
