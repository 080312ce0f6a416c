"""Keeping a few batches on the server until every row has a result.

No row is paid for twice, because of the order of three steps. An upload costs nothing. The journal
then notes which rows the upload holds. Only then is its batch created, with an Idempotency-Key
that a later run can repeat.
"""

import time
from contextlib import closing, suppress
from pathlib import Path

from radixq.api_client import ApiClient, Gone, Refused, StorageFull
from radixq.bulk.batch_results import Batch, has_ended, lines_ended, read_results, result_files
from radixq.bulk.journal import Journal, Upload
from radixq.bulk.progress import Display
from radixq.bulk.splitting import Limits, Part, parts
from radixq.bulk.storage import Storage
from radixq.bulk.work import CHAT, COMPLETED, FAILED, Result, Work
from radixq_shared.errors import CommandError

BATCHES_AT_ONCE = 3  # so that workers have rows while one batch is validated and another written
COMPLETION_WINDOW = "30d"  # the longest
FIRST_POLL_SECONDS, LAST_POLL_SECONDS = 0.05, 1.0
# The server names only a file's first malformed lines, and each refusal costs another upload.
MAX_REFUSALS = 20
MAX_MALFORMED_LINES = 100  # in one refusal
ERRORS_SHOWN = 5


class Sender:
    def __init__(
        self, work: Work, journal: Journal, api: ApiClient, display: Display, folder: Path
    ) -> None:
        self._work = work
        self._journal = journal
        self._api = api
        self._display = display
        self._folder = folder
        self._limits = Limits()
        self._parts = parts(work, journal, self._limits, folder)
        self._part: Part | None = None  # the next to upload
        self._storage = Storage(journal, api, display)
        self._most_uploads = BATCHES_AT_ONCE
        self._uploads = journal.uploads()
        self._inherited = {upload.file_id for upload in self._uploads}
        self._unwanted = {upload.file_id for upload in self._uploads if not journal.rows_in(upload)}
        self._total = journal.count()
        self._stored = journal.endings().total()  # rows with the server's result in the journal
        self._refusals = 0
        self._cancelled: str | None = None  # a batch that someone else has cancelled

    def run(self) -> None:
        if count := len(self._uploads) - len(self._unwanted):
            self._display.say(f"Picking up {count} batch{'es' * (count > 1)} on the server.")
        if self._unwanted:
            self._display.say("Cancelling an earlier run's batches, which have none of these rows.")
        pause = FIRST_POLL_SECONDS
        try:
            while self._send_one() or self._uploads:
                running = sum(self._check(upload) for upload in list(self._uploads))
                done = self._stored + self._journal.never_sent + running
                self._display.update(done, self._total)
                if self._uploads:
                    time.sleep(pause)
                    pause = min(pause * 1.2, LAST_POLL_SECONDS)
        finally:
            self._parts.close()
        if self._cancelled and next(self._journal.unsent(), None):
            raise CommandError(
                f"{self._cancelled} was cancelled, so no more were sent. "
                "Run the same command to send the remaining rows."
            )
        self._display.finish(self._total)

    def _send_one(self) -> bool:
        """Upload the next part, if there is one and there is room for it."""
        if self._cancelled or len(self._uploads) >= self._most_uploads:
            return False
        part = self._part = self._part or next(self._parts, None)
        if part is None:
            return False
        part.file.flush()
        form = {"files": {"file": ("requests.jsonl", part.file)}, "data": {"purpose": "batch"}}
        try:
            file_id = self._api.call_patiently("POST", "/files", **form)["id"]
        except StorageFull as refusal:
            self._limits.learn_storage(str(refusal))
            if not self._find_room_for(part):
                raise
        except Refused as refusal:
            self._part = None
            self._shrink(part, refusal)
        else:
            self._part = None
            upload = self._journal.add_upload(file_id, self._work.endpoint, part.requests)
            self._uploads.append(upload)
        return True

    def _find_room_for(self, part: Part) -> bool:
        """Whether it is worth trying again: after a split, a deletion, or a batch's end."""
        can_split = len(part.requests) > 1
        if can_split and part.size > self._limits.file_bytes:
            self._split_again()
        elif self._storage.make_room():
            time.sleep(LAST_POLL_SECONDS)
        elif self._uploads:
            self._most_uploads = len(self._uploads)
        elif can_split:  # since other content takes much of the room
            self._limits.file_bytes = part.size // 2
            self._split_again()
        else:
            return False
        return True

    def _shrink(self, part: Part, refusal: Refused) -> None:
        """A 413 may come from a proxy, which does not say what its limit is."""
        if not (self._limits.learn(str(refusal)) or refusal.status == 413):
            raise refusal
        if len(part.requests) == 1:
            problem = f"The request is too large to upload. {refusal}"
            self._journal.fail_unsent(part.requests[0], problem)
            return
        if refusal.status == 413:
            self._limits.file_bytes = part.size // 2
        self._split_again()

    def _check(self, upload: Upload) -> int:
        """Collect the upload's batch if it has ended. Otherwise, return how many lines have."""
        is_unwanted = upload.file_id in self._unwanted
        try:
            batch = self._batch_of(upload)
            if not has_ended(batch):
                if is_unwanted and batch["status"] != "cancelling":
                    with suppress(Gone):  # it has just ended
                        self._api.call_patiently("POST", f"/batches/{batch['id']}/cancel")
                return 0 if is_unwanted else lines_ended(batch)
            upload.result_files = result_files(batch)
            self._collect(upload, batch)
        except StorageFull:  # so the upload has no batch yet
            if self._storage.make_room() or any(other.batch_id for other in self._uploads):
                return 0
            raise
        except Gone:
            if upload.file_id not in self._inherited:
                raise
            self._display.say("The server no longer has an earlier batch, so its rows run again.")
            self._journal.end_upload(upload, [])
            self._split_again()
        self._uploads.remove(upload)
        return 0

    def _batch_of(self, upload: Upload) -> Batch:
        if upload.batch_id:
            batch: Batch = self._api.call_patiently("GET", f"/batches/{upload.batch_id}")
            return batch
        try:
            batch = self._create(upload.file_id, upload.endpoint)
        except Refused as refusal:
            if refusal.param != "endpoint":
                raise
            batch = self._create(upload.file_id, CHAT)  # which names each line with a wrong `url`
        self._journal.set_batch(upload, batch["id"])
        return batch

    def _create(self, file_id: str, endpoint: str) -> Batch:
        body = {"input_file_id": file_id, "endpoint": endpoint}
        body["completion_window"] = COMPLETION_WINDOW
        headers = {"Idempotency-Key": f"radixq-batch-{file_id}"}
        batch: Batch = self._api.call_patiently("POST", "/batches", json=body, headers=headers)
        return batch

    def _collect(self, upload: Upload, batch: Batch) -> None:
        status, rows = batch["status"], self._journal.rows_in(upload)
        if status == FAILED and batch["errors"]["data"][0]["code"] != "internal_error":
            self._recover(upload, batch, rows)
            return
        with closing(read_results(self._work, self._api, batch, self._folder)) as results:
            if upload.file_id in self._unwanted:
                answers = (each for each in results if each[1].ending == COMPLETED)
                self._journal.end_upload(upload, answers)
                return
            reason = f"{batch['id']} has no result for this request. Its status is `{status}`."
            others = Result(FAILED if status == COMPLETED else status, error=reason)
            self._journal.end_upload(upload, results, others)
        self._stored += len(rows)
        if status == "cancelled":
            self._cancelled = batch["id"]

    def _recover(self, upload: Upload, batch: Batch, rows: dict[int, int]) -> None:
        """The server refused a whole file, and ran none of it. Only the lines at fault fail."""
        faults = {
            error["line"]: error["message"].removeprefix(f"Line {error['line']}: ")
            for error in batch["errors"]["data"]
            if not self._limits.learn(error["message"]) and error["line"] in rows
        }
        self._refusals += 1
        if len(faults) >= min(self._total, MAX_MALFORMED_LINES) or self._refusals > MAX_REFUSALS:
            self._journal.end_upload(upload, [])
            for line in list(faults)[:ERRORS_SHOWN]:
                self._display.say(f"{self._work.place(rows[line])}: {faults[line]}")
            raise CommandError("The server refuses too many lines. Correct them, and run it again.")
        failures = [(line, Result(FAILED, error=message)) for line, message in faults.items()]
        self._journal.end_upload(upload, failures)
        self._stored += len(faults)
        self._split_again()

    def _split_again(self) -> None:
        """Rows that were already in a part are unsent again."""
        self._parts.close()
        self._part = None
        self._parts = parts(self._work, self._journal, self._limits, self._folder)
