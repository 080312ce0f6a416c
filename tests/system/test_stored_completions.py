import hashlib
import io
from uuid import uuid4

import openai
import pytest
from PIL import Image

from tests.support.chats import Chat, data_url, picture
from tests.support.servers import eventually


def unique_picture():
    file = io.BytesIO()
    Image.frombytes("L", (4, 4), uuid4().bytes).save(file, "PNG")
    return file.getvalue()


def is_stored(server, image):
    return bool(
        server.sql("SELECT 1 FROM images WHERE sha256 = :k", k=hashlib.sha256(image).hexdigest())
    )


def test_listing_updating_and_deleting(server):
    stored, run = server.elsewhere.client.chat.completions, {"run": f'{uuid4()} \0%"'}
    ids = [server.chat(max_tokens=1, metadata=run | {"odd": str(i % 2)}).id for i in range(5)]
    server.chat(max_tokens=1, metadata=run, store=False)

    def listed(metadata=None, **options):
        return [
            each.id for each in stored.list(metadata=run | (metadata or {}), limit=2, **options)
        ]

    assert listed() == listed(model=server.model) == ids
    assert listed(order="desc") == ids[::-1]
    assert listed({"odd": "1"}) == ids[1::2]
    assert listed(model="other") == []

    assert stored.update(ids[0], metadata=run | {"odd": "1"}).metadata == run | {"odd": "1"}
    assert listed({"odd": "0"}) == ids[2::2]
    assert all(stored.delete(each.id).deleted for each in stored.list(metadata=run, limit=2))
    assert listed() == []
    for look in (stored.retrieve, stored.delete, stored.messages.list):
        with pytest.raises(openai.NotFoundError):
            look(ids[0])
    assert server.ended(ids[0]).completion_tokens == 1


def test_messages(server):
    red = picture("red_circle")
    id = server.chat(Chat([["Look:", red], ["A circle."], ["Sure?"]]).for_openai()).id
    first, *rest = messages = list(server.client.chat.completions.messages.list(id, limit=2))
    assert [(m.role, m.content) for m in rest] == [("assistant", "A circle."), ("user", "Sure?")]
    assert first.content_parts[1].image_url.to_dict() == {"url": data_url(red), "detail": "low"}
    backwards = server.client.chat.completions.messages.list(id, limit=1, order="desc")
    assert list(backwards) == messages[::-1]


def test_an_image_goes_with_the_last_completion_that_has_it(server):
    image = unique_picture()
    for id, stays in zip(
        [server.chat(Chat([[image]]).for_openai()).id for _ in "ab"], (True, False), strict=True
    ):
        server.client.chat.completions.delete(id)
        assert is_stored(server, image) == stays


@pytest.mark.parametrize("stream", [False, True])
def test_store_false_leaves_nothing_in_any_table(server, stream):
    image, secret = unique_picture(), uuid4().hex
    options = {"store": False, "stream": stream, "metadata": {"a": secret}}
    answer = server.chat(Chat([[image, secret]]).for_openai(), **options)
    id = list(answer)[-1].id if stream else answer.id
    eventually(lambda: not is_stored(server, image))
    for table in ("job_contents", "job_labels", "job_images", "checkpoints"):
        assert not server.sql(f"SELECT 1 FROM {table} WHERE job_id = :id", id=id)
    assert server.http.get(f"/v1/jobs/{id}").json()["result"] is None
    assert server.ended(id).completion_tokens == 12
