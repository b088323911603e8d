import pytest

from dppspark.spark.partitions import one_task_each


@pytest.mark.parametrize("parts", [1, 2, 13])
def test_each_part_is_alone_in_its_partition(spark, parts):
    rows = one_task_each(spark.range(50).selectExpr(f"id % {parts} AS part"), "part", parts)
    found = rows.selectExpr("part", "spark_partition_id()").collect()
    assert sorted(map(tuple, found)) == sorted((n % parts, n % parts) for n in range(50))
