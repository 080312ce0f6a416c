"""The engine's process: `python -m radixq_worker.engine LOG_SETTINGS_JSON SOCKET_FD`."""

import os
import sys

from radixq_shared import logs, supervision
from radixq_shared.settings import LogSettings
from radixq_worker.engine.server import EngineServer


def shorten_spinning() -> None:
    """Call it before PyTorch is imported. By default its idle threads spin for milliseconds, on
    cores that the CPU's own kernels or another worker could use."""
    os.environ.setdefault("GOMP_SPINCOUNT", "20000")


def main(log_settings: str, socket_fd: str) -> None:
    logs.configure(LogSettings.model_validate_json(log_settings))
    supervision.supervise_threads()
    shorten_spinning()
    server = EngineServer(int(socket_fd))
    # Imported only now, so that a service that goes away during these seconds is noticed.
    from radixq_worker.engine.startup.build import build_engine
    from radixq_worker.models.loading.hub import locate

    server.serve(
        lambda folder, settings: build_engine(
            folder,
            settings,
            locate(settings.tokenizer) if settings.tokenizer else folder,
            server.pixel_fd,
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
