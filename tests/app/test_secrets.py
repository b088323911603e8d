import pytest

from dppspark import InputError
from dppspark.app.config import Config
from dppspark.app.config.load import load_config
from dppspark.app.runtime.secrets import masked, masked_message

SECRET = "hunter2"
SETTINGS = {
    "hadoop.fs.s3a.secret.key": SECRET,
    "hadoop.fs.azure.account.key.acme.dfs.core.windows.net": SECRET,
    "executorEnv.DB_PASS": SECRET,
    "executorEnv.DSN": f"host=db user=me password={SECRET}",
    "kafka.sasl.jaas.config": f'PlainLoginModule required username="me" password="{SECRET}";',
    "sql.catalog.db.url": f"jdbc:oracle:thin:scott/{SECRET}@db:1521/lake",
    "sql.catalog.lake.header.X-Auth": SECRET,
    "sql.catalog.lake.warehouse": f"s3a://me:p@ss/{SECRET}@bucket/lake",
    "driver.extraJavaOptions": f"-Xss4m -Ddb.pw={SECRET}",
    "anything.new": SECRET,
}
SOURCES = [
    {"path": "a", "options": {"basic.auth.user.info": f"me:{SECRET}@"}},
    {"path": "a", "options": {"pin": SECRET}},
    {"path": "a", "also": [{"path": "b", "options": {"x": SECRET}}]},
    {"path": [f"s3a://me:{SECRET}/x@bucket/events"]},
    {"path": f"ftp://me:a@{SECRET}@host/events"},
    {"path": f"https://store/events?sv=1&sig={SECRET}"},
]
DOCUMENTS = [{"spark": {key: value}} for key, value in SETTINGS.items()]
DOCUMENTS += [{"events": source} for source in SOURCES]
DOCUMENTS += [{"evaluation": {"tables": {"with floors": SOURCES[1]}}}]


@pytest.mark.parametrize("document", DOCUMENTS, ids=str)
def test_no_credential_reaches_a_record_or_a_message(document):
    config = Config.model_validate(document).model_dump(mode="json")
    assert SECRET not in str(masked(config))
    assert SECRET not in masked_message(f"failed on {config}", config)


@pytest.mark.parametrize("key", [key for key in SETTINGS if "warehouse" not in key])
def test_a_message_may_quote_the_password_alone(key):
    config = Config.model_validate({"spark": {key: SETTINGS[key]}}).model_dump()
    assert masked_message(f"bad login '{SECRET}'", config) == "bad login '***'"


def test_harmless_values_are_kept():
    config = {
        "events": {
            "path": ["abfss://container@account/events", "hdfs://nn:8020/user/bob@corp.com/x?"],
            "columns": {"user": "customer_key"},
            "options": {"sep": ";", "multiLine": True},
            "where": "token=1",
        },
        "rules": {
            "caps": {"token_type": 2, "options": {"red": 1}},
            "floors": {"options": {"red": 1}},
        },
        "spark": {"spark.master": "yarn", "spark.sql.shuffle.partitions": "8"},
    }
    assert masked(config) == config


def test_a_short_value_leaves_ordinary_words_alone():
    config = {"spark": {"spark.a": "true", "spark.b": "2", "spark.c": "user"}}
    assert masked_message("2 users, true", config) == "2 users, true"


@pytest.mark.parametrize("text", ['spark = "{}"', '[events]\npath = "a"\noptions = "{}"'])
def test_a_mistake_in_the_config_quotes_no_credential(tmp_path, text):
    (tmp_path / "nightly.toml").write_text(text.format(SECRET))
    with pytest.raises(InputError) as failure:
        load_config(tmp_path / "nightly.toml")
    assert SECRET not in str(failure.value)
