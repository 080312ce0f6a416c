"""The results file: a line of JSON for each result, appended as it comes."""

from pathlib import Path

import msgspec

START = "start"  # in place of a workload, for a server that did not start


class Result(msgspec.Struct, omit_defaults=True):
    shape: str
    server: str
    workload: str
    runs: list[float] = []  # the seconds of each so far
    error: str = ""
    card: str = ""
    seed: int = 0


def append(path: Path, result: Result) -> None:
    line = msgspec.json.encode(result).decode()
    with path.open("a") as file:
        print(line, file=file)
    print(line, flush=True)


def read(path: Path) -> list[Result]:
    """The last result for each shape, workload and server."""
    results = msgspec.json.Decoder(Result).decode_lines(path.read_bytes())
    return list({(each.shape, each.workload, each.server): each for each in results}.values())
