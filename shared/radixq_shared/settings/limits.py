"""The limits on one request, and on one key."""

from pydantic import ConfigDict, Field

from radixq_shared.settings.base import Settings


class RequestLimits(Settings):
    """What a client may send, in a request or as a line of a batch."""

    model_config = ConfigDict(title="Limits")

    allow_private_urls: bool = Field(
        False,
        description="Let image and file URLs and webhooks reach loopback and private addresses.",
    )
    fetch_timeout: float = Field(
        20, gt=0, description="Seconds that a URL may take to download, with its redirects."
    )
    max_body_bytes: int = Field(
        64 << 20,
        ge=1,
        description="The largest request body, and the total size of a request's images.",
    )
    max_json_depth: int = Field(128, ge=8, le=200, description="The deepest nesting in a body.")
    max_json_values: int = Field(2_000_000, ge=1, description="The most JSON values in a body.")
    max_messages: int = Field(10_000, ge=1, description="The most messages in a conversation.")
    max_content_parts: int = Field(
        20_000, ge=1, description="The most content parts and tool calls in a conversation."
    )
    max_choices: int = Field(128, ge=1, le=1024, description="The largest `n`.")
    max_result_values: int = Field(
        5_000_000,
        ge=1,
        le=10_000_000,  # a database takes 1 GB in one value
        description="The most tokens and logprobs that one request may generate, in all choices.",
    )
    max_stop_strings: int = Field(32, ge=0, description="The most stop strings in one request.")
    max_schema_bytes: int = Field(
        256 << 10, ge=1, description="The largest JSON schema, or list of tools."
    )
    max_regex_bytes: int = Field(
        64 << 10, ge=1, description="The largest regex, list of choices, or set of tools' grammars."
    )
    max_images: int = Field(
        64,
        ge=0,
        description="The most images in one request. Each page of a TIFF counts, and for a vision "
        "model each page of a PDF.",
    )
    max_image_bytes: int = Field(64 << 20, ge=1, description="The largest image file or TIFF page.")
    max_image_pixels: int = Field(
        64_000_000,
        ge=1,
        description="The most pixels in one image. A JPEG may have 4 times as many.",
    )
    max_pdf_pages: int = Field(1000, ge=0, description="The most pages in one request's PDFs.")
    pdf_timeout: float = Field(
        60,
        gt=0,
        allow_inf_nan=False,
        description="Seconds of CPU time that reading one request's PDFs may take.",
    )
    max_pdf_memory: int = Field(
        512 << 20,
        ge=64 << 20,
        le=1 << 40,
        description="Bytes of memory for the process that reads one request's PDFs.",
    )
    pdf_processes: int = Field(
        8, ge=1, description="The most requests whose PDFs are read at once. One key gets half."
    )
    max_file_bytes: int = Field(200 << 20, ge=1, description="The largest uploaded file.")
    max_batch_lines: int = Field(50_000, ge=1, description="The most requests in one batch.")


class KeyLimits(Settings):
    model_config = ConfigDict(title="Rate limits")

    requests_per_minute: int | None = Field(
        None, ge=1, lt=2**63, description="Requests accepted in any 60 seconds. Default: no limit."
    )
    tokens_per_minute: int | None = Field(
        None,
        ge=1,
        lt=2**63,
        description="Prompt and answer tokens in any 60 seconds. Default: no limit.",
    )
    max_in_flight: int | None = Field(
        None, ge=1, lt=2**63, description="Jobs queued or running at once. Default: no limit."
    )
