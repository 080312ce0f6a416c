"""The SHA-256 of files that are too large to read at every start."""

import hashlib
import logging
import os
import re
import time
from pathlib import Path

import platformdirs

log = logging.getLogger(__name__)

# Reading a smaller file takes a moment, so its hash is not worth a file in the cache.
MIN_REMEMBERED_BYTES = 16 << 20
# Some file systems' timestamps are this coarse, so a younger file could change unnoticed.
CLOCK_TICK_SECONDS = 2
_NO_CACHE = (OSError, RuntimeError)  # the second, for a user with no home


def sha256_of(path: Path) -> str:
    """The hash in hex. A large file is read only if it has changed since its hash was cached."""
    if named := _blob_name(path):
        return named
    status = path.stat()
    if status.st_size < MIN_REMEMBERED_BYTES:
        return _read_and_hash(path)
    state = _state(status)
    if remembered := _recall(path, state):
        return remembered
    is_settled = time.time() - status.st_ctime >= CLOCK_TICK_SECONDS
    log.info("Reading %s once to identify the model", path)
    digest = _read_and_hash(path)
    if is_settled:
        _remember(path, state, digest)
    return digest


def _blob_name(path: Path) -> str | None:
    """Hugging Face's cache links to each large file, which it names by its SHA-256. It makes the
    link last, so a file that is newer than its link has been overwritten since."""
    if not path.is_symlink():
        return None
    blob = path.readlink()
    is_blob = blob.parent.name == "blobs" and _is_sha256(blob.name)
    return blob.name if is_blob and path.stat().st_mtime_ns <= path.lstat().st_mtime_ns else None


def _read_and_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _cache_entry(path: Path) -> Path:
    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()
    return platformdirs.user_cache_path("radixq") / "sha256" / name


def _state(status: os.stat_result) -> str:
    """It includes ctime, because a program can set mtime back."""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _recall(path: Path, state: str) -> str | None:
    try:
        cached_state, _, digest = _cache_entry(path).read_text(errors="replace").rpartition(" ")
    except _NO_CACHE:
        return None
    return digest if cached_state == state and _is_sha256(digest) else None


def _remember(path: Path, state: str, digest: str) -> None:
    try:
        entry = _cache_entry(path)
        entry.parent.mkdir(parents=True, exist_ok=True)
        entry.write_text(f"{state} {digest}")
    except _NO_CACHE as error:
        log.info("The weights will be read again at the next start: %s", error)


def _is_sha256(text: str) -> bool:
    return re.fullmatch(r"[0-9a-f]{64}", text) is not None
