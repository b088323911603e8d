import pytest

from dppspark import InputError
from dppspark.app.config import Config
from dppspark.app.config.load import load_config
from dppspark.app.config.output import Output
from dppspark.app.config.places import with_places
from dppspark.app.config.sources import Source

COMPLETE = """
[events]
path = "ratings.csv"
columns = { user = "userId", item = "movieId", time = "timestamp" }

[items]
path = "movies.csv"
columns = { item = "movieId", title = "title" }
tags = "genres"

[slates]
k = 10

[output]
path = "out/slates"
format = "parquet"
"""


@pytest.fixture
def load(tmp_path):
    def load(text=COMPLETE, *overrides, encoding="utf-8"):
        (tmp_path / "nightly.toml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "nightly.toml", overrides)

    return load


def message_of(load, *arguments, **options):
    with pytest.raises(InputError) as failure:
        load(*arguments, **options)
    return str(failure.value)


def test_a_file_saved_on_windows_is_the_same_config(load):
    assert load(COMPLETE.replace("\n", "\r\n"), encoding="utf-8-sig") == load()
    assert "not UTF-8" in message_of(load, encoding="utf-16")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("slates.diversty=0.3", "slates.diversty: unknown key (did you mean 'diversity'?)"),
        ("slate.k=3", "slate: unknown section (did you mean 'slates'?)"),
        ("output.k=3", "it belongs under [slates]"),
        ("candidates.als.rnk=3", "candidates.als.rnk: unknown key (did you mean 'rank'?)"),
        ("events.columns.usr=u", "unknown key 'usr' (did you mean 'user'?)"),
        ('events.also=[{pth="a"}]', "events.also[0].pth: unknown key (did you mean 'path'?)"),
        ("output.format=detla", "unknown value 'detla' (did you mean 'delta'?)"),
        ("slates.k=0", "slates.k: should be greater than or equal to 1, but is 0"),
        ("slates.max_candidates=3", "k is 10, so set max_candidates to at least that"),
        ("slates.weights=[1, -1]", "slates.weights[1]: should be greater than or equal to 0"),
        ("slates.weights={trending=-1}", "slates.weights.trending: should be greater than or"),
        ("output.table=a.b", "output: both path and table are set"),
        ("rules.pin_items=[{position=1}]", "rules.pin_items[0].item: this key is required"),
    ],
)
def test_one_mistake_gets_one_line(load, override, message):
    text = message_of(load, COMPLETE, override)
    assert message in text
    assert text.endswith(f"Correct it in --set {override.partition('=')[0]}.")
    assert "\n" not in text


def test_all_mistakes_are_reported_together(load):
    text = message_of(load, COMPLETE, "slates.k=ten", "items.tgs=x", "output.format=csv")
    assert "has 3 mistakes" in text
    assert all(key in text for key in ("slates.k", "items.tgs", "output.format"))


def test_a_mistake_is_placed_in_the_file_or_in_the_flag_that_made_it(load):
    wrong = COMPLETE.replace("k = 10", "k = 0")
    assert message_of(load, wrong, "slates.seed=1").endswith("nightly.toml.")
    _, *lines = message_of(load, wrong, "items.tgs=x").splitlines()
    assert {line.split(":")[0].strip(): "--set" in line for line in lines} == {
        "items.tgs": True,
        "slates.k": False,
    }


@pytest.mark.parametrize(
    ("section", "override", "place"),
    [
        ("events", "events.columns.user=usr", "in --set events.columns.user"),
        ("events", 'events.columns={user="usr"}', "in --set events.columns"),
        ("events", "events.columns.item=sku", "under [events]"),
        ("events", "items.columns.user=usr", "under [events]"),
        ("events.also[1]", "events.columns.user=usr", "under [[events.also]] number 2"),
        ("events.also[0]", "events.also=[{path='a'}]", "in --set events.also"),
    ],
)
def test_a_mistake_found_in_the_data_is_placed_likewise(section, override, place):
    problem = f"{section}: no column 'usr'. Set columns.user"
    assert with_places(f"{problem} under [{section}].", [override]) == f"{problem} {place}."


def test_unreadable_files(load, tmp_path):
    assert "line 2" in message_of(load, '[output]\npath = "C:\\Users"')
    assert "No such file" in message_of(load_config, tmp_path / "none.toml")
    assert "section.key=value" in message_of(load, COMPLETE, "k=3")


def test_overrides_are_toml_values_or_plain_text(load):
    config = load(
        COMPLETE,
        "slates.k=20",
        "output.path=2024-01-01",
        "events.where=rating >= 4",
        "events.options.fs.s3a.endpoint=x",
        'rules.caps={"genres" = 2}',
    )
    assert (config.slates.k, config.output.path) == (20, "2024-01-01")
    assert (config.events.where, config.rules.caps) == ("rating >= 4", {"genres": 2})
    assert config.events.options == {"fs.s3a.endpoint": "x"}


def test_spark_settings_take_any_spelling(load):
    text = '[spark]\n"spark.ui.enabled" = true\nsql.shuffle.partitions = 8\nmaster = "yarn"'
    assert load(text, "spark.sql.shuffle.partitions=9").spark == {
        "spark.ui.enabled": "true",
        "spark.sql.shuffle.partitions": "9",
        "spark.master": "yarn",
    }


def test_sections_are_required_and_found(load):
    config = load(COMPLETE, "rules.exclude.path=seen.csv")
    assert {"events", "items", "rules.exclude"} <= config.sections(Source).keys()
    assert "needs a [mondrian] section" in message_of(config.require, "mondrian")


def test_siblings():
    assert Output(path="out/slates/").sibling("weights").path == "out/slates_weights"
    assert Output(table="db.`my slates`").sibling("weights").table == "db.`my slates_weights`"


def test_impressions_may_be_in_any_of_the_logs():
    clicks, impressions = {"path": "a"}, {"path": "b", "columns": {"clicked": "label"}}
    assert not Config.model_validate({"events": clicks | {"also": [clicks]}}).events.has_skips
    assert Config.model_validate({"events": clicks | {"also": [impressions]}}).events.has_skips
