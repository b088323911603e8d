from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.feature import HashingTF, VectorAssembler
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel
from pyspark.sql import functions as F
from sklearn.exceptions import ConvergenceWarning

import dppspark
from dppspark import InputError
from dppspark.spark import MondrianFeatures, MondrianRegressor
from dppspark.spark.mondrian.inputs import InputColumns
from dppspark.spark.mondrian.rows import read_rows
from tests.mondrian.oracles import raw_table, rmse, waves

pytestmark = pytest.mark.classic

POINTS, LABELS = waves(600)
NAMES = ["a", "b.c", "d e"]


@pytest.fixture(scope="module")
def frame(spark):
    rows = [(n, *x.tolist(), float(y)) for n, (x, y) in enumerate(zip(POINTS, LABELS, strict=True))]
    table = spark.createDataFrame(rows, ["id", *NAMES, "label"]).cache()
    yield table
    table.unpersist()


def by_id(frame, name):
    return [row[1] for row in sorted(frame.select("id", name).collect())]


def cached_rdds(spark):
    return set(spark.sparkContext._jsc.getPersistentRDDs())


@pytest.mark.parametrize(("partitions", "batch"), [(1, 10_000), (5, 7)])
def test_features_are_identical_to_those_on_arrays(frame, configured, partitions, batch):
    expected = dppspark.MondrianFeatures(12, 2.0, "standard", 5).fit(POINTS[:400]).transform(POINTS)
    shuffled = frame.repartition(partitions, F.hash("label"))
    estimator = MondrianFeatures(inputCols=NAMES, numTrees=12, lifetime=2, scale="standard", seed=5)
    with configured({"spark.sql.execution.arrow.maxRecordsPerBatch": batch}):
        model = estimator.fit(shuffled.where("id < 400"))
        both = model.transform(model.indices(shuffled))
        rows = sorted(both.select("id", "indices", "mondrian_features").collect())
    for (_, indices, vector), row in zip(rows, expected, strict=True):
        assert vector == Vectors.sparse(expected.shape[1], row.indices, row.data)
        assert indices == row.indices.tolist()


@pytest.mark.parametrize(
    ("partitions", "single_task_rows"), [(3, 10_000), (3, 300), (1, 0), (9, 0)]
)
def test_predictions_equal_those_on_arrays(spark, frame, partitions, single_task_rows):
    expected = dppspark.MondrianRegressor(4, sample_rows=500, tol=0.01).fit(POINTS, LABELS)
    frame.count()
    before = cached_rdds(spark)
    model = MondrianRegressor(
        inputCols=NAMES, numTrees=4, sampleRows=500, tol=0.01, singleTaskRows=single_task_rows
    ).fit(frame.repartition(partitions, F.hash("label")))
    pd.testing.assert_frame_equal(model.curve, expected.curve_)
    np.testing.assert_array_equal(
        model.fitted.features.cells.keys, expected.model_.features.cells.keys
    )
    predictions = by_id(model.transform(frame), "prediction")
    assert rmse(predictions, expected.predict(POINTS)) < 0.01 * 0.1
    assert cached_rdds(spark) <= before


def test_a_rows_partition_does_not_depend_on_the_order_that_a_retry_reads(frame):
    def partitions(order):
        ordered = frame.coalesce(1).sortWithinPartitions(order)
        inputs = InputColumns.find(ordered, "", NAMES)
        with read_rows(ordered, inputs, F.col("label")) as rows:
            found = rows.balanced(len(LABELS))._blocks.glom().collect()
        return [sorted(label for block in blocks for label in block.labels) for blocks in found]

    first = partitions("id")
    assert partitions("label") == first
    assert sorted(first[0] + first[1]) == sorted(LABELS)
    assert 250 < len(first[0]) < 350


@pytest.mark.parametrize("kind", [MondrianFeatures, MondrianRegressor])
def test_every_parameter_has_a_getter_and_a_setter(spark, kind):
    estimator = kind(inputCols=NAMES, lifetime=2.5)
    for param in estimator.params:
        name, value = param.name[0].upper() + param.name[1:], estimator.getOrDefault(param)
        assert getattr(getattr(kind(), f"set{name}")(value), f"get{name}")() == value


def test_a_raw_table_gives_the_model_that_pandas_gives(spark):
    table, labels = raw_table(400)
    table = table.assign(price=np.arange(400) / 4, opened=table.day)
    values = table.astype(object).where(table.notna(), None).values  # Spark reads NaN as text
    rows = [
        (n, *row[:7], row[7].date(), Decimal(row[8]), row[9].to_pydatetime(), float(label))
        for n, (row, label) in enumerate(zip(values, labels, strict=True))
    ]
    unlabelled = (
        400,
        *[None] * 4,
        None,
        None,
        None,
        date(2024, 1, 1),
        None,
        datetime(2024, 1, 1),
        None,
    )
    frame = spark.createDataFrame(
        [*rows, unlabelled],
        "id int, bytes double, tiny double, constant double, irrelevant double, age double, "
        "city string, member boolean, day date, price decimal(8, 2), opened timestamp_ntz, "
        "y double",
    )
    model = MondrianRegressor(inputCols=list(table), labelCol="y", numTrees=20).fit(frame)
    predictions = by_id(model.transform(frame), "prediction")
    expected = dppspark.MondrianRegressor(20).fit(table, labels).predict(table)
    np.testing.assert_allclose(predictions[:400], expected, atol=1e-3)
    assert (model.fitted.rows, model.numUnlabelled) == (400, 1)
    assert labels.min() < predictions[400] < labels.max()
    with pytest.raises(InputError, match="'city' holds numbers, but held text"):
        model.transform(frame.withColumn("city", F.lit(1.5)))


def test_pipelines_and_cross_validation_save_and_load(frame, tmp_path):
    frame = frame.toDF("id", "a", "b", "c", "label")
    assembler = VectorAssembler(inputCols=["a", "b", "c"], outputCol="features")
    regressor = MondrianRegressor(numTrees=20, ridge=0.1, scale=[1, 1, 1])
    pipeline = Pipeline(stages=[assembler, regressor])
    grid = [{regressor.lifetime: 0.01}, {regressor.lifetime: 3}]
    validator = CrossValidator(
        estimator=pipeline, estimatorParamMaps=grid, evaluator=RegressionEvaluator(), numFolds=2
    )
    validator.fit(frame).save(str(tmp_path / "validated"))
    loaded = CrossValidatorModel.load(str(tmp_path / "validated"))
    assert loaded.avgMetrics[1] < loaded.avgMetrics[0] / 2
    assert loaded.getEstimator().getStages()[1].getOrDefault("scale") == [1, 1, 1]
    expected = dppspark.MondrianRegressor(20, 3, 0.1, None).fit(POINTS, LABELS).predict(POINTS)
    np.testing.assert_allclose(by_id(loaded.transform(frame), "prediction"), expected, atol=1e-3)


def test_a_feature_model_saves_to_a_url_and_passes_vectors_through(frame, tmp_path):
    frame = frame.toDF("id", "a", "b", "c", "label")
    assembler = VectorAssembler(inputCols=["a", "b", "c"], outputCol="features")
    model = Pipeline(stages=[assembler, MondrianFeatures(numTrees=5, outputCol="cells")]).fit(frame)
    model.save((tmp_path / "model").as_uri())
    found = PipelineModel.load((tmp_path / "model").as_uri()).transform(frame)
    _, features, cells = zip(
        *sorted(found.select("id", "features", "cells").collect()), strict=True
    )
    np.testing.assert_array_equal(np.array(features), POINTS)
    expected = dppspark.MondrianFeatures(5).fit(POINTS).apply(POINTS)
    np.testing.assert_array_equal([vector.indices for vector in cells], expected)


def test_a_solver_that_has_not_converged_says_so(frame):
    with pytest.warns(ConvergenceWarning, match="after 2 iterations"):
        model = MondrianRegressor(inputCols=NAMES, numTrees=5, maxIter=2).fit(frame)
    assert not model.converged


@pytest.mark.parametrize(
    ("change", "params", "message"),
    [
        (lambda f: f, {"inputCols": ["a", "d_e"]}, "did you mean 'd e'"),
        (lambda f: f, {"inputCols": NAMES, "labelCol": "lable"}, "did you mean 'label'"),
        (lambda f: f, {"featuresCol": "a"}, "set inputCols"),
        (lambda f: f, {"numTree": 5}, "did you mean 'numTrees'"),
        (lambda f: f.withColumn("label", F.lit("high")), {"inputCols": NAMES}, "of type string"),
        (lambda f: f.where("id < 0"), {"inputCols": NAMES}, "no rows to fit"),
        (lambda f: f.withColumn("a", F.lit(np.inf)), {"inputCols": NAMES}, "'a' holds inf"),
        (
            lambda f: f.withColumn("features", F.expr("array_repeat(a, int(id % 2 + 2))")),
            {},
            "Some rows have 2 inputs and others 3",
        ),
        (
            lambda f: HashingTF(
                numFeatures=2**30, inputCol="words", outputCol="features"
            ).transform(f.withColumn("words", F.array("id"))),
            {},
            "longer than the limit of 2,000",
        ),
        (
            lambda f: f,
            {"inputCols": NAMES, "lifetime": 99, "ridge": 1, "maxCells": 900, "singleTaskRows": 0},
            "more than max_cells = 900",
        ),
    ],
)
def test_bad_input_is_refused_with_advice(frame, change, params, message):
    with pytest.raises(InputError, match=message):
        MondrianRegressor(**params).fit(change(frame))
