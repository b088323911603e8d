import gzip
import json
from datetime import date

import pytest
from pyspark.errors import AnalysisException

from dppspark.app.config.items import ItemsSection
from dppspark.app.config.output import Output
from dppspark.app.config.sources import Source
from dppspark.app.io.sources import read_source
from dppspark.app.io.sources.reader import origins
from dppspark.app.publish.tables import open_table
from dppspark.app.runtime.failures import user_message
from tests.app.sources.helpers import refusal

CLEAN = 'movieId,title,stars\n0111161,"Bé, ""the"" film",3.5\n42,Up,4\n'
ROWS = [("0111161", 'Bé, "the" film', 3.5), ("42", "Up", 4.0)]
COLUMNS = {"item": "movieId", "title": "title"}
NAMES = ["movieId", "title", "stars"]
SEMICOLONS = CLEAN.replace(",", ";").replace("Bé;", "Bé,")
HEADLESS = CLEAN.partition("\n")[2]
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]


def rows_of(spark, path, **section):
    source = ItemsSection(path=str(path), **{"columns": COLUMNS, **section})
    frame = read_source(spark, source, "items", required=["item"])
    return sorted(map(tuple, frame.select("item_id", "title", "stars").collect()))


def saved(tmp_path, content, name="movies.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


SAME = {
    "clean": (CLEAN, {}),
    "crlf and byte-order mark": ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
    "mixed line ends": (CLEAN.replace("\n", "\r\n", 1), {}),
    "header case and spaces": (" Movie ID , TITLE,Stars \n" + HEADLESS, {}),
    "empty rows": ("\n" + CLEAN.replace("\n", "\n\n,,\n  \n"), {}),
    "semicolons": (SEMICOLONS, {}),
    "tabs": (SEMICOLONS.replace(";", "\t"), {}),
    "semicolons, no header": (SEMICOLONS.partition("\n")[2], {"names": NAMES}),
    "separator line": ("\ufeffsep=;\r\n" + SEMICOLONS, {}),
    "separator line, no header": ("sep=,\n" + HEADLESS, {"names": NAMES}),
    "windows-1252": (CLEAN.encode("cp1252"), {"options": {"encoding": "windows-1252"}}),
    "utf-16": (CLEAN.encode("utf-16"), {"options": {"encoding": "UTF-16"}}),
    "no header": (HEADLESS, {"names": NAMES}),
    "commented title": ("# Films\n" + CLEAN, {"options": {"comment": "#"}}),
    "multi-line mode": ("\ufeff" + CLEAN, {"options": {"multiLine": True}}),
    "double colons": (
        '0111161::Bé, "the" film::3.5\n42::Up::4\n',
        {"names": NAMES, "options": {"sep": "::"}},
    ),
}


@pytest.mark.parametrize("saving", SAME)
def test_csv_as_it_is_saved(spark, tmp_path, saving):
    content, section = SAME[saving]
    assert rows_of(spark, saved(tmp_path, content), **section) == ROWS


def test_a_check_that_is_only_printed_in_a_plan_is_not_taken_for_the_cause(spark, tmp_path):
    frame = read_source(spark, Source(path=str(saved(tmp_path, CLEAN))), "items")
    with pytest.raises(AnalysisException) as failure:
        frame.select("absent")
    assert user_message(failure.value) is None


def test_ids_with_decimals_can_be_kept_as_written(spark, tmp_path):
    rows = rows_of(spark, saved(tmp_path, CLEAN.replace("42", "4.0")), decimal_ids=True)
    assert rows[1] == ("4.0", "Up", 4.0)


REFUSED = {
    "windows-1252": (CLEAN.encode("cp1252"), "options.encoding"),
    "windows-1252 far down": (
        (CLEAN[:20] + "1,a,1\n" * 50_000 + "2,é,1").encode("cp1252"),
        "UTF-8",
    ),
    "utf-16": (CLEAN.encode("utf-16-le"), "options.encoding"),
    "no header": (HEADLESS, "names = [...]"),
    "total row": (CLEAN + "Total,,7.5\n", "spreadsheet's total"),
    "title": ("Films of 2024\n" + CLEAN, "title above the header"),
    "padded title": ("Films of 2024,,\n" + CLEAN, "title above the header"),
    "unquoted comma": (CLEAN + "7,Me, myself,2\n", "'7,Me, myself,2"),
    "unclosed quote": (CLEAN + '7,"Open,2\n8,Shut,3\n', "does not have 3 fields"),
    "ids as decimals": (CLEAN + "43.0,Down,2\n", "'43.0', an id that was saved as a floating"),
    "ids rounded by a spreadsheet": (CLEAN + "1.23457E+11,Down,2\n", "Save ids as text"),
    "repeated name": ("movieId,title,Title\n1,a,b\n", "'title' twice"),
    "empty": ("\n", "is empty"),
}


@pytest.mark.parametrize("saving", REFUSED)
def test_csv_that_needs_a_setting_says_which(spark, tmp_path, saving):
    content, advice = REFUSED[saving]
    assert advice in refusal(lambda: rows_of(spark, saved(tmp_path, content)))


def test_quotes_in_unquoted_files_and_line_breaks_in_quoted_ones(spark, tmp_path):
    dat = saved(tmp_path, '1::"Cats: The Musical::1\n2::::2\n', "movies.dat")
    assert rows_of(spark, dat, names=NAMES, options={"sep": "::"}) == [
        *(("1", '"Cats: The Musical', 1), ("2", None, 2))
    ]
    assert rows_of(spark, saved(tmp_path, CLEAN[:20] + '1,"a\nb",1')) == [("1", "a\nb", 1)]


def test_a_long_file_with_quotes_and_a_replacement_character_is_split_as_usual(spark, tmp_path):
    row = f'1,"{"a, " * 30}a",1\n'
    file = saved(tmp_path, CLEAN[:20] + row * 50_000 + "2,caf\ufffd,1\n")
    assert file.read_text()[: 2**18].count('"') % 2
    frame = read_source(spark, Source(path=str(file)), "items")
    assert frame.rdd.getNumPartitions() > 1
    assert frame.where("movieId = 2").collect() == [(2, "caf\ufffd", 1)]


def test_brackets_in_a_name_are_no_pattern(spark, tmp_path):
    assert rows_of(spark, saved(tmp_path, CLEAN, "movies [new].csv")) == ROWS


@pytest.mark.parametrize("top", ["", "sep=,\n"])
def test_a_folder_of_gzipped_files_must_share_a_header(spark, tmp_path, top):
    header, *rows = CLEAN.splitlines()
    for day, row in enumerate(rows):
        saved(tmp_path, gzip.compress(f"{top}{header}\n{row}\n".encode()), f"{day}.csv.gz")
    assert rows_of(spark, tmp_path) == ROWS
    assert origins(spark)["items"]["file_count"] == 2

    saved(tmp_path, gzip.compress(f"{top}title,movieId,stars\nUp,1,1\n".encode()), "2.csv.gz")
    assert "different headers" in refusal(lambda: rows_of(spark, tmp_path))


def test_sql_sees_numbers_while_ids_stay_text(spark, tmp_path):
    text = "Customer,code,stars,zip,live\n17850.0,007,3.5,01,TRUE\n17851.0,8,3,2,false\nNA,9,4,3,\n"
    source = Source(
        path=str(saved(tmp_path, text)),
        where="stars > 3 AND code < 9",
        columns={"user": "cast(Customer AS bigint)", "item": "code"},
    )
    frame = read_source(spark, source.model_copy(update={"where": "stars > 3"}), "rows")
    rows = frame.select("user_id", "item_id", "zip", "live").collect()
    assert list(map(tuple, rows)) == [(17850, "007", "01", True), (None, "9", "3", None)]
    assert read_source(spark, source, "rows", others=False).collect() == [(17850, "007")]


def test_a_rewritten_file_is_typed_afresh(spark, tmp_path):
    for stars in (4, 4.5):
        assert rows_of(spark, saved(tmp_path, f"{CLEAN[:20]}1,Up,{stars}")) == [("1", "Up", stars)]


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(map(json.dumps, RECORDS)),
        "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)),
        json.dumps(RECORDS, indent=2, ensure_ascii=False),
    ],
    ids=["lines", "windows", "array"],
)
def test_json(spark, tmp_path, text):
    assert rows_of(spark, saved(tmp_path, text, "movies.json")) == ROWS


def test_broken_json_is_refused(spark, tmp_path):
    file = saved(tmp_path, json.dumps(RECORDS[0]) + '\n{"movieId": ', "movies.json")
    assert "malformed" in refusal(lambda: rows_of(spark, file))


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"columns": {"item": "moveId"}}, "no column 'moveId' (did you mean 'movieId'?)"),
        ({"columns": {"item": "trim(moveId)"}}, "no column 'moveId' (did you mean 'movieId'?)"),
        ({"columns": {}}, "Set columns.item under [items]"),
        ({"where": "strs > 1"}, "no column 'strs' (did you mean 'stars'?)"),
        ({"where": "stars >"}, "cannot use where = 'stars >'"),
        ({"format": "parquet"}, "not in the source's format"),
    ],
)
def test_mistakes_in_the_section(spark, tmp_path, section, message):
    assert message in refusal(lambda: rows_of(spark, saved(tmp_path, CLEAN), **section))


def test_the_run_date_fills_path_and_where(spark, tmp_path):
    saved(tmp_path, "item_id,until\n1,2024-01-01\n2,2024-01-02\n", "2024-01-02.csv")
    source = Source(path=f"{tmp_path}/{{run_date}}.csv", where="until >= '{run_date}'")
    frame = read_source(spark, source, "items", ["item"], others=False, day=date(2024, 1, 2))
    assert frame.collect() == [("2",)]
    assert "Pass --run-date" in refusal(lambda: read_source(spark, source, "items"))


def test_missing_places(spark, tmp_path):
    assert "does not exist" in refusal(lambda: rows_of(spark, tmp_path / "none.csv"))
    assert "is empty" in refusal(lambda: rows_of(spark, tmp_path))
    assert "Set format" in refusal(lambda: rows_of(spark, saved(tmp_path, CLEAN, "movies")))
    assert "no table 'none'" in refusal(lambda: read_source(spark, Source(table="none"), "items"))


def test_a_catalog_table(spark):
    spark.range(2).selectExpr("id AS movieId").write.saveAsTable("reader_movies")
    source = Source(table="reader_movies", columns={"item": "movieid"}, where="movieId > 0")
    assert read_source(spark, source, "items").collect() == [(1,)]


@pytest.mark.lake
@pytest.mark.parametrize("form", ["delta", "iceberg"])
def test_a_lake_table_is_recognised_and_held_at_one_snapshot(spark, tmp_path, form):
    path, day = str(tmp_path / "items"), date(2024, 1, 1)
    table = open_table(spark, Output(path=path, format=form), "items")
    table.replace_date(spark.range(1).toDF("item_id"), day)
    frame = read_source(spark, Source(path=path), "items", ["item"], others=False)
    table.replace_date(spark.range(5, 7).toDF("item_id"), day)

    assert frame.collect() == [(0,)]
    assert origins(spark)["items"]["format"] == form
    assert origins(spark)["items"]["snapshot"].isdigit()
