"""Inputs of any size. Each row has an id and a text of its own, of about 100 characters."""

import csv
import json
import random
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter
from PIL import Image

COLUMNS = ("id", "text")
PHOTO_SIZE = (1280, 960)  # of noise, which makes a JPEG of 0.7 MB


def write_csv(folder: Path, size: int) -> Path:
    with (path := folder / "in.csv").open("w", newline="") as file:
        csv.writer(file).writerows(_rows(size, header=True))
    return path


def write_jsonl(folder: Path, size: int) -> Path:
    with (path := folder / "in.jsonl").open("w") as file:
        file.writelines(f"{json.dumps({'id': id, 'text': text})}\n" for id, text in _rows(size))
    return path


def write_parquet(folder: Path, size: int) -> Path:
    ids, texts = zip(*_rows(size), strict=True)
    pq.write_table(pa.table([ids, texts], COLUMNS), path := folder / "in.parquet")
    return path


def write_xlsx(folder: Path, size: int) -> Path:
    """As in Excel's own files, the texts are in one shared table."""
    with xlsxwriter.Workbook(path := folder / "in.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for number, row in enumerate(_rows(size, header=True)):
            sheet.write_row(number, 0, row)
    return path


def write_photos(folder: Path, size: int) -> Path:
    """The files are hard links to one photo, to spare the disk."""
    noise = random.Random(0).randbytes(3 * PHOTO_SIZE[0] * PHOTO_SIZE[1])
    Image.frombytes("RGB", PHOTO_SIZE, noise).save(photo := folder / "photo.jpg")
    (path := folder / "photos").mkdir()
    for number in range(size):
        (path / f"IMG_{number}.jpg").hardlink_to(photo)
    return path


def _rows(size: int, header: bool = False) -> Iterator[tuple[str, str]]:
    if header:
        yield COLUMNS
    for number in range(size):
        text = f"Order {number} came a day late, but it works well and I would buy it again."
        yield f"{number:07}", f"{text} Thank you very much!"
