"""The gateway's settings."""

import re
from pathlib import Path

from pydantic import ConfigDict, Field, field_validator

from radixq_shared.settings.base import DrainSettings
from radixq_shared.web_addresses import parse_origins, parse_root_path


class GatewaySettings(DrainSettings):
    model_config = ConfigDict(title="Gateway")

    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(
        8000, ge=0, le=65535, description="The port to listen on; 0 picks a free port."
    )
    api_server_count: int = Field(
        1,
        ge=1,
        le=128,
        description="Gateway processes that share the port, to use more cores. "
        "More than one needs --broker and Linux.",
    )
    allow_open_access: bool = Field(
        False,
        description="Listen beyond loopback, and accept any host name, even if no key exists.",
    )
    require_key: bool = Field(
        False,
        description="Ask every request for a key, even if none exists yet, so that the gateway "
        "can listen beyond loopback before its first key is made.",
    )
    api_key: str | None = Field(
        None,
        repr=False,
        description="A key that clients may send, beside any from `radixq keys`. With it, the "
        "gateway refuses requests that have no key.",
    )
    allowed_origins: list[str] = Field(
        [],
        description="An origin whose web pages may call the gateway, such as "
        "http://localhost:5173, or * for all. Repeat it, or give a list. Default: none.",
    )
    root_path: str = Field(
        "",
        description="The path under which a proxy serves the gateway, such as /llm. Default: none.",
    )
    ssl_certfile: Path | None = Field(
        None, description="Serve HTTPS with the certificate chain in this PEM file."
    )
    ssl_keyfile: Path | None = Field(
        None, description="The certificate's private key. Default: in --ssl-certfile."
    )
    max_queued: int = Field(
        10_000, ge=1, description="The most jobs that one key may have waiting for one model."
    )
    worker_wait: float = Field(
        20, ge=0, description="Seconds that a request waits while its model has no worker."
    )
    no_cache_affinity: bool = Field(
        False, description="Do not route jobs to the worker that has their prefix cached."
    )
    job_timeout: float = Field(
        86_400, gt=0, description="Seconds after which a job that has not ended expires."
    )
    sse_keep_alive_interval: float = Field(
        8,
        ge=0,
        allow_inf_nan=False,
        description="Seconds of silence after which a stream gets a comment. 0 sends none.",
    )

    _parse_origins = field_validator("allowed_origins")(parse_origins)
    _parse_root_path = field_validator("root_path")(parse_root_path)

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: str | None) -> str | None:
        """A key that is read from a file often ends in a newline."""
        if key is not None and not re.fullmatch("[!-~]+", key := key.strip()):
            raise ValueError("A key is one or more ASCII letters, digits and signs, with no space")
        return key
