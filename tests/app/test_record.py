from datetime import date
from pathlib import Path

import pytest
from pydantic import BaseModel

from dppspark import InputError, __version__
from dppspark.app.config import Config
from dppspark.app.io.sources import read_source
from dppspark.app.nightly.changes import Baseline, read_baseline
from dppspark.app.publish.record import load_attachment, load_record, publish
from dppspark.app.publish.tables import open_table

DAY = date(2024, 1, 1)
SECRET = "hunter2hunter2"


class Summary(BaseModel):
    seed: int


def test_a_record_describes_the_published_rows(spark, tmp_path):
    (tmp_path / "items.csv").write_text("item_id\n1\n")
    config = Config.model_validate(
        {
            "items": {"path": str(tmp_path / "items.csv"), "options": {"password": SECRET}},
            "output": {"path": str(tmp_path / "slates")},
        }
    )
    table = open_table(spark, config.output, "slates")
    assert load_record(table, DAY) is None
    rows = read_source(spark, config.items, "items", ["item"])
    file = Path(publish(table, rows, DAY, config, Summary(seed=7), attachments={"a.txt": "é"}))
    assert (file, load_attachment(table, DAY, "a.txt")) == (
        tmp_path / f"slates/_runs/{DAY}.json",
        "é",
    )

    record = load_record(table, DAY)
    assert (record.version, record.summary) == (__version__, {"seed": 7})
    assert record.config["slates"]["k"] == 10
    assert record.inputs["items"]["files"] == [(tmp_path / "items.csv").as_uri()]
    assert SECRET not in file.read_text()

    assert read_baseline(table, DAY) == Baseline()  # a summary with no counts stops no night

    file.write_text('{"record_version": 2}')
    with pytest.raises(InputError, match="newer dppspark"):
        load_record(table, DAY)
    table.replace_date(rows, DAY)
    assert load_record(table, DAY) is None
    assert load_attachment(table, DAY, "a.txt") is None
