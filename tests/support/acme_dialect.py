"""A made-up vendor's API, with its own field names, key header, error body and events."""

from typing import Annotated, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from radixq_gateway.auth.permissions import Access
from radixq_gateway.dialect import Dialect, KeyHeader
from radixq_gateway.http.operation import Operation
from radixq_gateway.http.responses import JsonResponse
from radixq_gateway.jobs.results import body_of
from radixq_gateway.routes.context import find
from radixq_gateway.routes.endpoints import endpoint_router
from radixq_gateway.translation.draft import ChatDraft, Draft, DraftMessage, ImageSource
from radixq_gateway.translation.endpoint import Endpoint, EventSchema
from radixq_gateway.translation.models import ApiRequest, RequestModel
from radixq_gateway.translation.sse import named_event
from radixq_shared.jobs import Sampling
from radixq_shared.store.jobs import records


class Words(RequestModel):
    kind: Literal["words"]
    value: str


class Photo(RequestModel):
    kind: Literal["photo"]
    link: str


class Ask(ApiRequest):
    engine: str
    turns: list[Annotated[Words | Photo, Field(discriminator="kind")]]
    samples: int = 1
    halt_on: list[str] = Field(default_factory=list)
    live: bool = False
    later: bool = False
    remember: bool = True

    def draft(self):
        parts = (
            turn.value if turn.kind == "words" else ImageSource(f"turns[{index}]", turn.link)
            for index, turn in enumerate(self.turns)
        )
        return Draft(
            model=self.engine,
            prompts=[ChatDraft([DraftMessage("user", [part]) for part in parts])],
            sampling=Sampling(n=self.samples, stop=self.halt_on),
            stream=self.live,
            background=self.later,
            keep_content=self.remember,
        )


class Reply(BaseModel):
    ticket: str
    said: str | None


class Piece(BaseModel):
    said: str = ""


class Error(BaseModel):  # OpenAI's dialect has a class of this name too
    fault: str
    where: str | None
    why: str


def fault(failure):
    return {"fault": failure.code, "where": failure.param, "why": failure.message}


class Events:
    def __init__(self, job):
        pass

    def start(self):
        yield named_event("hello", {})

    def advance(self, delta):
        yield named_event("piece", {"said": delta.text})

    def finish(self, outcome):
        yield self.interrupt(outcome.error) if outcome.error else named_event("bye", {})

    def interrupt(self, failure):
        return named_event("fault", fault(failure))


ASK = Endpoint(
    path="/v1/ask",
    id_prefix="ask_",
    request=Ask,
    params={
        "model": "engine",
        "prompts": "turns",
        "n": "samples",
        "stop": "halt_on",
        "keep_content": "remember",
    },
    body=lambda job, outcome: {"ticket": job.id, "said": outcome.choices[0].text},
    body_schema=Reply,
    stream=Events,
    event_schema=EventSchema(Piece | Error),
    pending_body=lambda job, status: {"ticket": job.id, "said": None},
    webhook_event=lambda options, outcome: "ask.answered",
)

tickets = APIRouter()


@tickets.get("/v1/ask/{ticket}")
@Operation(Access.CLIENT, returns=Reply)
async def read_ticket(ticket: str, request: Request) -> Response:
    return JsonResponse(body_of(await find(request, "ticket", records.read, ticket), ASK))


@tickets.get("/acme/undeclared")
async def undeclared() -> Response:
    return JsonResponse({})


ACME = Dialect(
    endpoints=[ASK],
    routers=[endpoint_router(ask=ASK), tickets],
    error_body=fault,
    error_schema=Error,
    key_headers=[KeyHeader("x-api-key")],
    ignored_query=["beta"],
    job_id_params=["ticket"],
)
