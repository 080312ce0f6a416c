"""Small tables for `radixq batch`, and reading what it writes."""

import csv
import json
from pathlib import Path

import openpyxl


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_texts(*texts):
    return write("in.csv", "".join(f"{line}\n" for line in ["text", *texts]))


def write_workbook(name, **sheets):
    """A cell may be a value, or a value and its number format."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row, cells in enumerate(rows, start=1):
            for column, cell in enumerate(cells, start=1):
                value, number_format = cell if isinstance(cell, tuple) else (cell, None)
                made = sheet.cell(row, column, value)
                made.number_format = number_format or made.number_format
    workbook.save(name)
    return Path(name)


def read_csv(name="out.csv"):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def column(name, file="out.csv"):
    header, *rows = read_csv(file)
    return [row[header.index(name)] for row in rows]


def read_jsonl(name="out.jsonl"):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]
