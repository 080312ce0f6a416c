"""Files as people save them."""

import os
import zipfile
from dataclasses import fields
from datetime import date, datetime, time, timedelta
from pathlib import Path

import pytest
import xlsxwriter

from radixq.bulk.cells import as_text
from radixq.bulk.options import TableOptions
from radixq.bulk.readers.formats import open_table
from radixq_shared.errors import CommandError
from tests.support.tables import write, write_workbook

CLEAN = [["id", "text"], ["007", 'Good, "really"; é'], ["8", "Two\nlines"]]
BODY = '007,"Good, ""really""; é"\n8,"Two\nlines"\n'


def read(path, *wanted, **flags):
    """The columns, and then each row's cells as text, or its problem."""
    options = TableOptions(**{field.name: None for field in fields(TableOptions)} | flags)
    with open_table(Path(path), options, wanted, Path("out.csv"), print) as table:
        return [table.columns, *(row.problem or [*map(as_text, row.cells)] for row in table.rows())]


@pytest.mark.parametrize("wanted", [["TEXT"], []])
@pytest.mark.parametrize(
    "content",
    [
        f"id,text\n{BODY}",
        f"\ufeff id ,text \r\n{BODY.rstrip()}",
        'id;text\r007;"Good, ""really""; é"\r8;"Two\nlines"\r',
        'sep=;\nid;text;\n007;"Good, ""really""; é";\n;;\n8;"Two\nlines";\n',
        'id\ttext\n007\tGood, "really"; é\n8\t"Two\nlines"\n',
        'id, text\n007, "Good, ""really""; é"\n8, "Two\nlines"\n',
        f"Reviews\n\nid,text\n\n  \n,\n{BODY}\n\n",
        f"Text,\nid,text\n{BODY}",
        f"```csv\nid,text\n{BODY}```\n",
    ],
)
def test_a_csv_gives_the_clean_files_rows(content, wanted):
    assert read(write("in.CSV", content), *wanted) == CLEAN


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Title\ntext\nGood, really\nBad; so\n", [["text"], ["Good, really"], ["Bad; so"]]),
        ("Text\n\nid;text\n1;a\n", [["id", "text"], ["1", "a"]]),
        ("Made by,Ann\n\nid;text\n1;a, b\n", [["id", "text"], ["1", "a, b"]]),
        ('id\ttext\n1\t"Best" film\n2\n', [["id", "text"], ["1", '"Best" film'], ["2", ""]]),
        (",text,,\n0,a,,note\n", [["column_1", "text", "column_4"], ["0", "a", "note"]]),
        ("text,id,text\na,1,b\n", [["text_1", "id", "text_2"], ["a", "1", "b"]]),
        ("id,kind\n1,text\n2,photo\n", [["id", "kind"], ["1", "text"], ["2", "photo"]]),
        ("id,kind,n\n1,,\n2,text,3\n", [["id", "kind", "n"], ["1", "", ""], ["2", "text", "3"]]),
        (f"text\n{'a' * 200_000}\n", [["text"], ["a" * 200_000]]),
    ],
    ids=range(9),
)
def test_an_untidy_csv(content, expected):
    assert read(write("in.csv", content), "text") == expected


def test_stray_quotes_that_enclose_rows_get_a_warning(capsys):
    read(write("in.tsv", 'id\ttext\n1\t"Two\nlines"\n2\t"Good\n3\tBad\n4\tIt is 5"\n'), "text")
    assert capsys.readouterr().out.startswith("Row 3 has a quoted cell with tabs")


def test_the_header_can_be_named():
    assert read(write("in.csv", "a,b\nid,text\n1,2\n"), header_row=2)[0] == ["id", "text"]


def test_a_row_with_too_many_cells_fails_alone():
    _, bad, good = read(write("in.csv", "id,text\n1,Good, really\n2,Bad\n"), "text")
    assert "left over: [' really']" in bad
    assert good == ["2", "Bad"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.csv", "id,text\n1,Zoë\n".encode("cp1252"), r"not UTF-8, near .*Zo\\xeb"),
        ("in.csv", "id,text\n1,a\n".encode("utf-16"), "not UTF-8"),
        ("in.csv", 'id,text\n1,"Good\n2,Bad\n', "Line 2 of in.csv opens a quote"),
        ("in.csv", 'id,text\n1,"Good\n2,"Bad"\n', "Line 2 of in.csv opens a quote"),
        ("in.csv", "", "is empty"),
        ("in.csv", "\n \n", "has no header"),
        ("in.xlsx", "id,text\n", "is not an .xlsx workbook"),
        ("in.parquet", "id,text\n", "cannot be read as Parquet"),
        ("in.json", '[\n{"text": "a"}\n]', "is a JSON array"),
        ("in.jsonl", '{"text": "a"}\n'.encode("utf-16"), "UTF-16"),
    ],
)
def test_what_cannot_be_read_is_named(name, content, message):
    with pytest.raises(CommandError, match=message):
        read(write(name, content), "text")


def test_json_lines_have_the_keys_of_all_lines():
    lines = '\ufeff{"id": "007", "n": NaN}\r\n\n[1]\n{"text": "a\\ud83d", "n": [1, {"b": true}]}'
    assert read(write("in.jsonl", lines)) == [
        ["id", "n", "text"],
        ["007", "", ""],
        "The line is not a JSON object: it is another kind of value.",
        ["", '[1,{"b":true}]', "a\ufffd"],
    ]


def test_a_line_that_is_cut_short_is_explained():
    *_, problem = read(write("in.jsonl", '{"text": "a"}\n{"text": "b'))
    assert problem == "The line is not valid JSON: Unterminated string starting at character 10."


def test_a_workbooks_cells_read_as_it_shows_them():
    cells = {
        ("007", "@"): "007",
        (7, "000"): "007",
        (5551234, r"000\-0000"): "555-1234",
        (123456789012345, "General"): "123456789012345",
        (1.5e15, "0.00E+00"): "1500000000000000",
        (0.1 + 0.2, "General"): "0.3",
        (1.5, "0.00"): "1.50",
        (3.14159, "0.00"): "3.14159",
        (0.125, "0%"): "12.5%",
        (-1234.5, '"$"#,##0.00_);[Red]\\("$"#,##0.00\\)'): "-$1,234.50",
        (1200, "#,##0\\ [$€-407]"): "1,200 €",
        (9, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)'): "$9.00",
        (date(2024, 1, 31), "mm-dd-yy"): "2024-01-31",
        (datetime(2024, 1, 31, 9, 30), "m/d/yy h:mm"): "2024-01-31 09:30:00",
        (time(9, 30), "h:mm"): "09:30:00",
        (timedelta(hours=26), "[h]:mm:ss"): "26:00:00",
        ("a_x000D_b", "General"): "a\rb",
    }
    book = write_workbook("in.xlsx", Sheet=[["text"], *([cell] for cell in cells)])
    assert [text for (text,) in read(book, "text")[1:]] == list(cells.values())


def test_the_sheet_is_the_one_with_the_prompts_columns():
    data = [[], [None, "A title"], [], *([None, *row] for row in CLEAN)]
    book = write_workbook("in.XLSX", Notes=[["About this"]], May=data, June=[["id"], [1]])
    assert read(book, "text") == CLEAN
    assert read(book, "id", sheet="june") == [["id"], ["1"]]
    with pytest.raises(CommandError, match=r"Several sheets .* one of: May, June"):
        read(book, "id")
    with pytest.raises(CommandError, match="no sheet `July`, only Notes, May, June"):
        read(book, "id", sheet="July")


def test_a_workbooks_shared_texts(capsys):
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["text", " a_x000D_ ", "text", ""])
        sheet.write_rich_string(9, 0, "Very ", book.add_format({"bold": True}), "good")
        sheet.write_formula(10, 0, "=A1", None, "saved")
    assert read("in.xlsx", "text") == [["text"], [" a_x000D_ "], ["text"], ["Very good"], ["saved"]]
    assert not capsys.readouterr().out


def test_a_merged_cell_belongs_to_each_of_its_rows():
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet()
        for cells, text in [("A1:A2", "text"), ("B1:B2", "shop"), ("B3:B5", "Oslo")]:
            sheet.merge_range(cells, text)
        sheet.write_column("A3", ["a", "b", None, "c"])
    assert read("in.xlsx", "text") == [["text", "shop"], ["a", "Oslo"], ["b", "Oslo"], ["c", ""]]


def test_a_formula_that_was_never_calculated_gets_a_warning(capsys):
    book = write_workbook("in.xlsx", Sheet=[["id", "text"], [1, "a"], [2, "=B2"]])
    assert read(book, "text")[2] == ["2", ""]
    assert "no saved value, as in B3" in capsys.readouterr().out


def test_a_workbook_that_understates_its_size():
    with (
        zipfile.ZipFile(write_workbook("whole.xlsx", Sheet=CLEAN)) as whole,
        zipfile.ZipFile("in.xlsx", "w") as book,
    ):
        for name in whole.namelist():
            book.writestr(name, whole.read(name).replace(b'ref="A1:B3"', b'ref="A1"'))
    assert read("in.xlsx", "text") == CLEAN


def test_a_folders_files_are_in_natural_order():
    names = ["a/2.png", "a/10.png", "a b.png", "Scan 2.JPG", "scan 10.jpg"]
    junk = [".DS_Store", "a/Thumbs.db", ".git/x.png", "__MACOSX/a.png", "~$a.xlsx", "b.csv.batch"]
    for name in [*reversed(names), *junk, os.fsdecode(b"z\xe9.png")]:
        write(f"photos/{name}", "x")
    Path("photos/a/loop").symlink_to("..")
    assert read("photos") == [["file"], *([name] for name in names), ["z\\xe9.png"]]
    assert read("photos", include=["*.jpg"]) == [["file"], ["Scan 2.JPG"], ["scan 10.jpg"]]
