"""What a gateway asks of a worker's tokenizer, and what it is told. None of it is stored."""

from msgspec import Struct, field

from radixq_shared.jobs import Failure, JobRequest

# Workers with an older `JOB_VERSION` answer no queries. A query that gains a field which they would
# get wrong needs a new version, as a job does.
QUERY_VERSION = 3


class TenantQuery(Struct, frozen=True, kw_only=True):
    tenant: str = ""  # whose share of the worker's threads it uses


class Tokenize(TenantQuery, frozen=True, kw_only=True, tag="tokenize"):
    """Encode a job's prompts as its worker would, even if they are longer than the context."""

    request: JobRequest
    image_sizes: dict[str, tuple[int, int]]  # by SHA-256; an image's tokens depend on nothing else
    with_ids: bool = False
    with_spellings: bool = False
    # Whether to add what the tokenizer puts around a text, such as BOS. None: as a job does.
    add_special_tokens: bool | None = None


class Detokenize(TenantQuery, frozen=True, tag="detokenize"):
    token_ids: list[int]


Query = Tokenize | Detokenize


class Tokens(Struct, frozen=True, tag="tokens"):
    count: int
    ids: list[int] = field(default_factory=list)
    spellings: dict[int, str] = field(default_factory=dict)  # as in the tokenizer's vocabulary


class Text(Struct, frozen=True, tag="text"):
    text: str


class Refusal(Struct, frozen=True, tag="refusal"):
    failure: Failure


Answer = Tokens | Text | Refusal


def max_text_bytes(context_length: int) -> int:
    """Of a query, and of an answer's text."""
    return max(4 << 20, 8 * context_length)


def tokenizer_address(worker_id: str) -> str:
    return f"{worker_id}.tokenizer"
