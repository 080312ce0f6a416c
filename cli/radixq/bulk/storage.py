"""Making room on the server, for a key that has a limit on what it stores."""

import math
import time
from contextlib import suppress

from radixq.api_client import ApiClient, Gone
from radixq.bulk.journal import Journal
from radixq.bulk.progress import Display

# A batch's lines are removed in the background, some time after its files.
REMOVAL_SECONDS = 60


class Storage:
    def __init__(self, journal: Journal, api: ApiClient, display: Display) -> None:
        self._journal = journal
        self._api = api
        self._display = display
        self._deleted_at = -math.inf

    def make_room(self) -> bool:
        """Delete the files of the run's ended batches. Return whether room may still appear."""
        file_ids = self._journal.spent_files()
        if file_ids and self._deleted_at == -math.inf:
            self._display.say(
                "The key's storage is full, so this run's batches will be deleted from the server "
                "once their answers are saved here."
            )
        for file_id in file_ids:
            with suppress(Gone):
                self._api.call_patiently("DELETE", f"/files/{file_id}")
            self._journal.forget_file(file_id)
            self._deleted_at = time.monotonic()
        return time.monotonic() < self._deleted_at + REMOVAL_SECONDS
