from contextlib import contextmanager

import pytest

from tests.spark.slates.data import items_frame, long_frame


@pytest.fixture(scope="package")
def items(spark):
    frame = items_frame(spark).cache()
    yield frame
    frame.unpersist()


@pytest.fixture(scope="package")
def candidates(spark):
    frame = long_frame(spark).cache()
    yield frame
    frame.unpersist()


@pytest.fixture
def configured(spark):
    @contextmanager
    def setting(values):
        before = {key: spark.conf.get(key) for key in values}
        try:
            for key, value in values.items():
                spark.conf.set(key, str(value))
            yield
        finally:
            for key, value in before.items():
                spark.conf.set(key, value)

    return setting
