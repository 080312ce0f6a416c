"""What the console's routes show, and to whom."""

import hashlib
import io
import struct
from datetime import UTC, datetime, timedelta

import httpx2
import pytest
from PIL import ExifTags, Image

from radixq_gateway.app import create_app
from radixq_gateway.console import (
    batch_routes,
    history,
    overview_routes,
    request_routes,
    transcript,
)
from radixq_gateway.console.history import History, Span
from radixq_gateway.gateway import Gateway
from radixq_shared.broker import MemoryBroker
from radixq_shared.ids import new_id
from radixq_shared.jobs import (
    ChatPrompt,
    Choice,
    ImageRef,
    JobRequest,
    Message,
    Outcome,
    Regex,
    Sampling,
    Status,
    Task,
    TextPrompt,
    TokenPrompt,
    Tool,
    ToolCall,
    ToolUse,
)
from radixq_shared.settings import GatewaySettings, RequestLimits
from radixq_shared.store.batch import batches
from radixq_shared.store.jobs import purging
from radixq_shared.store.reports import activity
from radixq_shared.store.tenants import keys
from radixq_shared.store.tenants.webhooks import JOB_EVENTS_ONLY
from tests.support.credentials import as_admin


@pytest.fixture
async def http(database, store):
    async with Gateway.open(
        GatewaySettings(), RequestLimits(), store, MemoryBroker(), True
    ) as gateway:
        transport = httpx2.ASGITransport(create_app(gateway))
        async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as http:
            http.headers.update(as_admin(database))
            yield http


def with_image(db, data, **changes):
    """The path of the job, and that of its image."""
    key = hashlib.sha256(data).hexdigest()
    request = JobRequest([TextPrompt("secret", [ImageRef(key)])], Sampling())
    work = db.complete(request=request, images={key: data}, metadata={"a": "secret"}, **changes)
    path = f"/console/api/requests/{work.job_id}"
    return path, f"{path}/images/{key}"


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


async def shown(db, http, request, *choices):
    work = db.complete(Outcome(Status.COMPLETED, list(choices)), request=request)
    content = (await http.get(f"/console/api/requests/{work.job_id}")).json()["content"]
    turns = content["prompt"] + content["answer"]
    return [(t["speaker"], *(p["value"] for p in t["parts"])) for t in turns], content["parameters"]


async def test_the_files_need_no_key_and_every_route_needs_an_admins(db, http):
    admin, user = (db(keys.create, name, name == "a", keys.Quota()) for name in "au")
    assert (await http.get("/v1/models", headers={"authorization": f"Bearer {user}"})).is_success
    for path in ("/console", "/console/", "/console/static/main.js"):
        response = await http.get(path, follow_redirects=True)
        assert "default-src 'none'" in response.headers["content-security-policy"]
    for path in ("%2e%2e/site.py", "%2e%2e/api/overview", "%00"):
        assert (await http.get(f"/console/static/{path}")).status_code == 404

    _, image = with_image(db, saved(Image.new("RGB", (4, 4)), "PNG"))
    *_, job_id, _, sha256 = image.split("/")
    order = {"endpoint": "/e", "input_file_id": "f", "completion_window": "24h", "metadata": {}}
    owner = {"tenant": "other", "key_name": None}
    new = batches.NewBatch(id=new_id("batch_"), output_lifetime=None, **owner, **order)
    ids = {"job_id": job_id, "sha256": sha256, "batch_id": db(batches.create, new, 60).id}
    modules = overview_routes, request_routes, batch_routes
    for route in (route for module in modules for route in module.router.routes):
        query = "?span=1h" if route.path == "/activity" else ""
        path = f"/console/api{route.path}{query}".format(**ids)
        for key, status in (("", 401), (user, 403), (admin, 200)):
            response = await http.get(path, headers={"authorization": f"Bearer {key}"})
            assert response.status_code == status, path
        assert response.headers["cache-control"] == "no-store", path


async def test_bad_addresses_are_refused(http):
    for query in ("text=%00", "status=x", "slower_than=nan", "before=0001-01-01T00:00%2B09:00"):
        assert (await http.get(f"/console/api/requests?{query}")).status_code == 400, query
    assert (await http.get("/console/api/requests?before=2020-01-01T00:00Z")).status_code == 200
    for job_id in ("%00", new_id("job-")):
        for path in (job_id, f"{job_id}/images/%00"):
            assert (await http.get(f"/console/api/requests/{path}")).status_code == 404
    batch = f"/console/api/batches/{new_id('batch_')}"
    for path in (batch, "/console/api/batches/%00", "/console/api/batches/%00/lines"):
        assert (await http.get(path)).status_code == 404, path
    for query in ("after=-1", "before=99999999999", "custom_id=%00"):
        assert (await http.get(f"{batch}/lines?{query}")).status_code == 400, query


async def test_content_that_is_not_kept_is_not_shown(db, http):
    data = saved(Image.new("RGB", (4, 4)), "PNG")
    kept, purged = with_image(db, data), with_image(db, data)
    transient = with_image(db, data, keep_content=False)
    db(purging.purge, [purged[0].rpartition("/")[2]], JOB_EVENTS_ONLY)
    for (job, image), is_shown in ((kept, True), (purged, False), (transient, False)):
        details = await http.get(job)
        assert details.json()["job"]["prompt_tokens"] == 10
        assert ("secret" in details.text) == is_shown
        assert (await http.get(image)).status_code == (200 if is_shown else 404)
    assert (await http.get("/console/api/requests")).text.count("secret") == 1


async def test_any_image_is_previewed_upright_and_within_bounds(db, http):
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    for data, size in (
        (saved(Image.new("RGB", (64, 32)), "HEIF"), (64, 32)),
        (saved(Image.new("CMYK", (64, 32)), "TIFF"), (64, 32)),
        (saved(Image.new("RGB", (3200, 400)), "JPEG", exif=turned), (200, 1600)),
    ):
        preview = Image.open(io.BytesIO((await http.get(with_image(db, data)[1])).content))
        assert (preview.format, preview.size) == ("JPEG", size)


async def test_tools_reasoning_and_several_choices_are_spelled_out(db, http):
    call = ToolCall("1", "weather", '{"city": "Oslo"}')
    messages = [
        Message("user", ["Rain?"], name="ann"),
        Message("assistant", [], tool_calls=[call], reasoning="I must look."),
        Message("tool", ["Dry"]),
    ]
    tools = ToolUse([Tool("weather", "Looks outside", "{}")], ["weather"])
    request = JobRequest(
        [ChatPrompt(messages, tools)], Sampling(n=2), constraint=Regex("N.", "regex")
    )
    choices = (
        Choice("No", [], None, "length", "It is dry."),
        Choice("", [], None, "stop", "", [call]),
    )
    assert await shown(db, http, request, *choices) == (
        [
            ("tools", "weather: Looks outside\n{}"),
            ("user (ann)", "Rain?"),
            ("assistant", "I must look.", 'weather({"city": "Oslo"})'),
            ("tool", "Dry"),
            ("choice 1", "It is dry.", "No", "It reached the limit on tokens."),
            ("choice 2", 'weather({"city": "Oslo"})'),
        ],
        {"n": "2", "regex": "N."},
    )


async def test_token_prompts_and_vectors_are_spelled_out(db, http):
    request = JobRequest([TokenPrompt([5, 6])], Sampling(max_tokens=0), task=Task.CLASSIFY)
    result = Choice("", [], None, "length", vector=struct.pack("<9f", *[0.5] * 9), label="spam")
    assert await shown(db, http, request, result) == (
        [("input", "5 6", "2 token ids"), ("model", "spam", f"{'0.5000, ' * 8}… (9 in all)")],
        {},
    )


async def test_a_huge_request_loses_its_middle(db, http):
    texts = [f"start{'x' * 100_000}end", *map(str, range(1000))]
    turns, _ = await shown(db, http, JobRequest([*map(TextPrompt, texts)], Sampling()))
    (_, first), gap, last = turns[0], turns[transcript.MAX_TURNS // 2], turns[-1]
    assert (first[:5], first[-3:], "80,008 characters" in first) == ("start", "end", True)
    assert (gap, last) == (("…", "901 more are not shown."), ("input 1001", "999"))


async def test_a_bucket_is_read_until_it_has_settled(db, store, monkeypatch):
    reads, between = [], activity.between
    monkeypatch.setattr(activity, "between", lambda *a: reads.append(a[1].minute) or between(*a))
    monkeypatch.setattr(history, "READING_SECONDS", 600)
    noon, past = datetime(2020, 1, 1, 12, tzinfo=UTC), History()

    async def read_at(seconds):
        reads.clear()
        buckets = await past.read(store, Span.HOUR, noon + timedelta(seconds=seconds))
        return [(bucket.seconds, bucket.activity.requests) for bucket in buckets[-2:]], reads

    assert await read_at(30) == ([(60, 0), (30, 0)], [0, *range(59, 0, -1)])
    assert await read_at(31) == ([(60, 0), (30, 0)], [])
    assert await read_at(61) == ([(60, 0), (1, 0)], [1, 0])
    db.change(db.complete(), finished_at=noon + timedelta(seconds=59))  # committed late
    assert await read_at(71) == ([(60, 1), (11, 0)], [1, 0])
    assert await read_at(100) == ([(60, 1), (40, 0)], [1])
