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
