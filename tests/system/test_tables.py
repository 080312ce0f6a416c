"""Users' text stays text in a terminal and in a spreadsheet."""

import csv
import io
import json
from datetime import date

import pytest

from radixq.tables import Format, print_rows


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\n=1"])
def test_a_cell_is_never_a_formula(capsys, text):
    print_rows(["a", "b"], [[text, -1]], Format.CSV)
    assert list(csv.reader(io.StringIO(capsys.readouterr().out)))[1] == [f"'{text}", "-1"]


@pytest.mark.parametrize("format", Format)
def test_nothing_controls_the_terminal(capsys, format):
    print_rows(["\x1b[2J"], [["\x1b]0;title\x07 \x9b1m \r \u202e [bold]x[/bold]"]], format)
    printed = capsys.readouterr().out
    assert printed.replace("\n", "").isprintable()
    assert "[bold]x[/bold]" in printed


def test_json_keeps_columns_of_one_name_and_dates_in_arrays(capsys):
    print_rows(["id", "id", "id_2"], [[1, 2, [date(2026, 1, 2)]]], Format.JSON)
    assert json.loads(capsys.readouterr().out) == [{"id": 1, "id_3": 2, "id_2": ["2026-01-02"]}]
