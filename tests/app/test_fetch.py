"""Fetching a connector from Maven Central, with one small jar standing in for it."""

import os

import pytest

from dppspark.app.runtime import connectors

POM = """<project><modelVersion>4.0.0</modelVersion><groupId>org.roaringbitmap</groupId>
<artifactId>shims</artifactId><version>0.9.25</version></project>"""


@pytest.mark.spark
def test_a_pom_that_maven_left_without_its_jar_is_no_obstacle(tmp_path, monkeypatch):
    left = tmp_path / ".m2/repository/org/roaringbitmap/shims/0.9.25"
    left.mkdir(parents=True)
    (left / "shims-0.9.25.pom").write_text(POM)
    options = os.environ.get("JAVA_TOOL_OPTIONS", "")
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", f"{options} -Duser.home={tmp_path}")
    monkeypatch.setattr(connectors, "coordinates", lambda form: "org.roaringbitmap:shims:0.9.25")
    monkeypatch.setattr(connectors, "user_cache_path", lambda name: tmp_path / "cache")
    (jar,) = connectors._jars("delta", {})
    assert jar.name == "org.roaringbitmap_shims-0.9.25.jar"
