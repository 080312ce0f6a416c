"""The first release's source, from this repository's history."""

import io
import subprocess
import tarfile
from pathlib import Path

from benchmarks.cluster import CHECKOUT

COMMIT = "8823da3"


class MissingHistory(Exception):
    pass


def export(folder: Path) -> Path:
    command = ["git", "--git-dir", CHECKOUT / ".git", "archive", COMMIT]
    done = subprocess.run(list(map(str, command)), capture_output=True)
    if done.returncode:
        raise MissingHistory(
            f"This checkout lacks the first release, commit {COMMIT}. Use a clone of the "
            "repository, and run `git fetch --unshallow` if the clone is shallow."
        )
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder, filter="data")
    return folder
