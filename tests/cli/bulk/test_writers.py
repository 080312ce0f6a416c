"""Input columns keep their values, and text stays text."""

from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from radixq.bulk.readers.delimited import read_delimited
from radixq.bulk.readers.excel import open_sheet
from radixq.bulk.readers.json_lines import JsonTable
from radixq.bulk.readers.parquet import ParquetTable
from radixq.bulk.schema import Schema
from radixq.bulk.writers import excel, parquet
from radixq.bulk.writers.formats import writer_for
from radixq.bulk.writers.output import Column, Output
from radixq_shared.errors import CommandError
from tests.support.tables import read_csv, read_jsonl, write, write_workbook

ADDED = [Column("answer", str), Column("score", float)]
FORMULAS = ["=1+1", "+1", "-1", "@a", " \t=1"]


def save(table, name, added_cells, added=ADDED):
    output = Output(table, len(added_cells), added, lambda: iter(added_cells))
    writer_for(Path(name)).write(Path(name), output, print)
    return name


def cells_of(name):
    return list(openpyxl.load_workbook(name).active.iter_rows())


def test_a_csv_runs_no_formula():
    table = read_delimited(write("in.csv", "=é\n007\n-1.5\n+44 20\n-\n=A1\n"), [], None, print)
    save(table, "out.csv", [[text, -3] for text in FORMULAS])
    assert Path("out.csv").read_bytes().startswith("\ufeff'=é,answer,score\r\n".encode())
    given, answers, scores = zip(*read_csv()[1:], strict=True)
    assert given == ("007", "-1.5", "+44 20", "-", "'=A1")
    assert (answers, set(scores)) == (tuple(f"'{text}" for text in FORMULAS), {"-3"})


def test_a_workbook_runs_no_formula(capsys):
    texts = [*FORMULAS, "{=1}", "https://example.com", "<r><b></r>", "a" * 40_000]
    table = JsonTable(write("in.jsonl", '{"id": "007", "long": 1234567890123456789}\n' * 9))
    rows = cells_of(save(table, "out.xlsx", [[text, -3] for text in texts]))[1:]
    assert [[cell.value for cell in row] for row in rows] == [
        ["007", "1234567890123456789", text[:32_767], -3] for text in texts
    ]
    assert {(row[2].data_type, row[3].data_type) for row in rows} == {("s", "n")}
    assert "32,767 characters: 1" in capsys.readouterr().out
    with pytest.raises(CommandError, match="A sheet holds"):
        excel.ExcelWriter().check(ADDED, 1 << 20)


def test_a_workbooks_values_reach_every_format():
    day = datetime(2024, 1, 31)
    rows = [list("abcde"), [(7, "000"), (0.125, "0.0%"), (day, "d mmm yy"), 5, True]]
    with open_sheet(write_workbook("in.xlsx", Sheet=rows), None, ["a"], None, print) as table:
        for name in ("out.xlsx", "out.csv", "out.jsonl", "out.parquet"):
            save(table, name, [["one\u2028line", None]])
    values = ["007", 0.125, day, 5, True, "one\u2028line", None]
    assert [cell.value for cell in cells_of("out.xlsx")[1]] == values
    assert [cell.number_format for cell in cells_of("out.xlsx")[1][1:3]] == ["0.0%", "d mmm yy"]
    assert list(pq.read_table("out.parquet").to_pylist()[0].values()) == values
    assert list(read_jsonl()[0].values()) == [*values[:2], "2024-01-31T00:00:00", *values[3:]]
    assert read_csv()[1] == ["007", "12.5%", "2024-01-31", "5", "true", "one\u2028line", ""]


def test_parquet_keeps_its_types(monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 1)
    columns = {
        "small": pa.scalar(-3, pa.int8()),
        "single": pa.scalar(0.1, pa.float32()),
        "price": pa.scalar(Decimal("1.50"), pa.decimal128(5, 2)),
        "exact": pa.scalar(1, pa.timestamp("ns")),
        "zoned": pa.scalar(datetime(2024, 1, 31, tzinfo=UTC)),
        "day": pa.scalar(date(1815, 6, 18)),
        "nested": pa.scalar({"a": 1}),
    }
    given = pa.table({name: pa.repeat(value, 700) for name, value in columns.items()})
    given = given.append_column("kind", pa.array(map(str, range(700))).dictionary_encode())
    pq.write_table(given, "in.parquet", row_group_size=300)
    table = ParquetTable(Path("in.parquet"), print)
    saved = pq.read_table(save(table, "out.parquet", [[str(n), n] for n in range(650)]))
    assert saved.select(range(7)).equals(pq.read_table("in.parquet").select(range(7))[:650])
    assert pa.types.is_dictionary(saved["kind"].type)
    assert saved["answer"].to_pylist() == saved["kind"].to_pylist()
    assert saved["score"].type == pa.float64()
    assert read_csv(save(table, "out.csv", [["", 1]]))[1][:7] == [
        *("-3", "0.1", "1.50", "1970-01-01 00:00:00.000000001"),
        *("2024-01-31 00:00:00+00:00", "1815-06-18", '{"a":1}'),
    ]
    row = [cell.value for cell in cells_of(save(table, "out.xlsx", [["", 1]]))[1]]
    assert (row[:3], row[5]) == ([-3, 0.1, 1.5], "1815-06-18")


def test_other_columns_get_the_parquet_type_that_holds_all_their_values():
    lines = (
        '{"n": 1, "mixed": 1, "tags": [], "object": {"a": 1}, "long": 9007199254740993}\n'
        '{"n": 2.5, "mixed": "x", "tags": ["a"], "long": 0.5}\n'
    )
    properties = {"ok": {"anyOf": [{"type": "boolean"}, {"type": "null"}]}}
    added = Schema({"properties": properties}).columns
    table = JsonTable(write("in.jsonl", lines))
    saved = pq.read_table(save(table, "out.parquet", [[None], [None]], added))
    assert saved.to_pydict() == {
        "n": [1, 2.5],
        "mixed": ["1", "x"],
        "tags": [[], ["a"]],
        "object": ['{"a":1}', None],
        "long": ["9007199254740993", "0.5"],
        "ok": [None, None],
    }
    assert saved["ok"].type == pa.bool_()
