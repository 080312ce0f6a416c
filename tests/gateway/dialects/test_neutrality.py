"""Outside a dialect's folder, no code names a dialect's fields, errors or routes.

Comments and docstrings may, as examples. Imports are checked by import-linter.
"""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
GATEWAY = ROOT / "gateway" / "radixq_gateway"
WORKER = ROOT / "worker" / "radixq_worker"
FOLDERS = [
    GATEWAY,
    ROOT / "shared" / "radixq_shared",
    *(WORKER / name for name in ("inputs", "outputs", "service", "text")),
]

# No string or name may contain these.
ANYWHERE = re.compile(
    r"/v1/(?!jobs)|/generate|previous_response|response_format|chat_template_kwargs"
    r"|max_(completion|output|new)_tokens|stream_options|sampling_params|completion_id|response_id"
    r"|invalid_request_error|rate_limit_error|server_error|input_text|output_text|input_image"
    r"|stop_sequence|stop_reason|cache_control|output_config|input_schema|tool_result|x-api-key"
    r"|chat\.completion|^response\.|api-version|metadata\[|\[DONE\]"
)
# These are also plain words. In the gateway no string may be one, and elsewhere no `param`.
FIELDS = {"background", "input", "instructions", "logprobs", "messages", "prompt", "store"}
EXCEPTIONS = {
    "console/transcript.py": {"input", "prompt"},  # labels on the console's page
    "translation/parsing.py": {"input"},  # a key of pydantic's errors
    "routes/health.py": {"store"},  # the database
    # /v1/jobs was released with these types.
    "translation/errors.py": {"invalid_request_error", "rate_limit_error", "server_error"},
}


def dialect_names(source, is_gateway):
    tree = ast.parse(source)
    docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        match node:
            case ast.Constant(str(text)) if id(node) not in docstrings:
                if ANYWHERE.search(text) or (is_gateway and text in FIELDS):
                    yield text
            case ast.Name(name) | ast.Attribute(attr=name) if ANYWHERE.search(name):
                yield name
            case ast.keyword("param", ast.Constant(name) | ast.JoinedStr([ast.Constant(name), *_])):
                if name.removesuffix("[") in FIELDS:
                    yield name


def test_generic_code_names_no_dialect():
    files = [file for folder in FOLDERS for file in folder.rglob("*.py")]
    found = {
        (str(file.relative_to(ROOT)), name)
        for file in files
        if not file.is_relative_to(GATEWAY / "dialects")
        for name in dialect_names(file.read_text(), file.is_relative_to(GATEWAY))
        if name not in EXCEPTIONS.get("/".join(file.parts[-2:]), ())
    }
    assert len(files) > 200
    assert found == set()


@pytest.mark.parametrize(
    ("source", "is_gateway"),
    [
        ('job.options["background"]', True),
        ("body.previous_response_id", True),
        ('announce(f"response.{status}")', False),
        ('job.endpoint == "/v1/responses"', False),
        ('RequestError("No.", param="messages")', False),
        ('RequestError("No.", param=f"input[{index}]")', False),
    ],
)
def test_the_search_finds_a_name(source, is_gateway):
    assert list(dialect_names(source, is_gateway))
