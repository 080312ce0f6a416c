"""Times a server that is already running: `python -m benchmarks.versus.running --url URL ...`."""

import argparse
import sys
from collections.abc import Sequence

from benchmarks.http_load import Endpoint
from benchmarks.versus import timing
from benchmarks.workloads import TEXT_WORKLOADS


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--url", required=True, help="Such as http://127.0.0.1:8000/v1.")
    add("--model", required=True, help="The model's name in requests.")
    add("--key", help="Sent as a bearer token.")
    add("--name", default="radixq", help="The server's name in the results.")
    add("--shape", help="The model's name in the results. Default: --model.")
    timing.add_options(parser)
    options = parser.parse_args(arguments)
    if not options.url.startswith(("http://", "https://")):
        parser.error("--url must start with http:// or https://")

    servers = {options.name: Endpoint(options.url, options.model, options.key)}
    shape, names = options.shape or options.model, options.only or TEXT_WORKLOADS
    return 0 if timing.time_workloads(servers, shape, names, options) else 1


if __name__ == "__main__":
    sys.exit(main())
