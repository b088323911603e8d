from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")

QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=512m"
OVER_CONNECT = ("tests/spark/slates", "tests/spark/tuning", "tests/spark/evaluation")


def pytest_addoption(parser):
    parser.addoption("--ansi", choices=["true", "false"], help="set spark.sql.ansi.enabled")
    parser.addoption("--connect", metavar="URL", help="use this Spark Connect server")
    parser.addoption("--smoke", action="store_true", help="run only the first test of each file")
    parser.addoption(
        "--resume", metavar="FILE", type=Path, help="list passed tests here, and leave those out"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "lake: needs the Delta and Iceberg connectors")
    config.addinivalue_line("markers", "connect: also runs against a Spark Connect server")
    config.addinivalue_line("markers", "classic: needs sparkContext, so not for Spark Connect")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.spark)
            if item.nodeid.startswith(OVER_CONNECT) and not item.get_closest_marker("classic"):
                item.add_marker(pytest.mark.connect)
        if item.get_closest_marker("lake") and "iceberg" in item.name and not has_iceberg():
            item.add_marker(pytest.mark.skip(reason="Iceberg has no connector for this Spark"))
    if config.getoption("--smoke"):
        first = {item.path: item.name.partition("[")[0] for item in reversed(items)}
        keep_only(config, items, lambda item: item.name.partition("[")[0] == first[item.path])
    if (file := config.getoption("--resume")) and file.exists():
        passed = set(file.read_text().splitlines())
        keep_only(config, items, lambda item: item.nodeid not in passed)


def keep_only(config, items, is_wanted):
    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


def has_iceberg():
    from dppspark import InputError
    from dppspark.app.runtime.connectors import coordinates

    with suppress(InputError):
        return bool(coordinates("iceberg"))
    return False


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    if file := item.config.getoption("--resume"):
        with file.open("a") as passed:
            print(item.nodeid, file=passed)
    return result


@pytest.fixture(scope="session")
def spark(request, tmp_path_factory):
    if url := request.config.getoption("--connect"):
        from pyspark.sql import SparkSession

        session = SparkSession.builder.remote(url).getOrCreate()
    else:
        needs_lake = any(item.get_closest_marker("lake") for item in request.session.items)
        session = local_session(tmp_path_factory.mktemp("warehouse"), needs_lake)
    if ansi := request.config.getoption("--ansi"):
        session.conf.set("spark.sql.ansi.enabled", ansi)
    yield session
    session.stop()


@pytest.fixture
def configured(spark):
    """Give a context manager that changes settings of the session, and then puts them back."""

    @contextmanager
    def setting(values):
        before = {key: spark.conf.get(key, None) for key in values}
        try:
            for key, value in values.items():
                spark.conf.set(key, str(value))
            yield
        finally:
            for key, value in before.items():
                if value is None:
                    spark.conf.unset(key)
                else:
                    spark.conf.set(key, value)

    return setting


def local_session(warehouse, needs_lake):
    """Start the session that the commands would start, on a JVM that warms up fast."""
    from dppspark import InputError
    from dppspark.app.io.catalog import hadoop_catalog
    from dppspark.app.runtime.session import start_session

    options = {
        "spark.master": "local[2]",
        "spark.driver.memory": "2g",
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.sql.warehouse.dir": str(warehouse),
    }
    if needs_lake:
        # Without the network, only the tests that need a connector fail.
        with suppress(InputError):
            lake = hadoop_catalog("lake", str(warehouse / "lake"))
            formats = ["delta", "iceberg"] if has_iceberg() else ["delta"]
            return start_session("tests", options | lake, formats)
    return start_session("tests", options)
