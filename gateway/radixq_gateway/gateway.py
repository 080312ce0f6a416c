"""What the routes work with, and how long it lives."""

import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Self

from radixq_gateway.dialects.base import Draft
from radixq_gateway.dispatcher import Dispatcher
from radixq_gateway.fleet import Fleet
from radixq_gateway.images.intake import ImageIntake
from radixq_gateway.sweep import SWEEP_SECONDS, Sweep
from radixq_shared.background import Background
from radixq_shared.broker import Broker
from radixq_shared.errors import RequestError
from radixq_shared.settings import GatewaySettings
from radixq_shared.store import Store
from radixq_shared.store.jobs import NewJob


@dataclass(frozen=True)
class Gateway:
    settings: GatewaySettings
    store: Store
    broker: Broker
    fleet: Fleet
    images: ImageIntake
    dispatcher: Dispatcher

    @classmethod
    @asynccontextmanager
    async def open(
        cls, settings: GatewaySettings, store: Store, broker: Broker
    ) -> AsyncIterator[Self]:
        background, fleet = Background(), Fleet(store, settings.worker_wait)
        dispatcher = Dispatcher(store, broker, fleet, background, settings.job_timeout)
        images = ImageIntake(settings)
        try:
            await dispatcher.start()
            background.repeat(fleet.refresh, every=1)
            background.repeat(dispatcher.check_on_silent_jobs, every=1)
            background.repeat(Sweep(store, broker).run, every=SWEEP_SECONDS)
            yield cls(settings, store, broker, fleet, images, dispatcher)
        finally:
            await background.close(grace=2)
            await images.close()

    async def prepare(self, draft: Draft) -> NewJob:
        """Make every refusal that a gateway can, since a job that is committed will run."""
        model = await self.fleet.wait_for(draft.model)
        if draft.images and not model.accepts_images:
            message = f"The model {model.name!r} does not take images."
            raise RequestError(message, code="invalid_value", param=draft.images[0].param)
        references, files = await self.images.take(draft.images)
        return NewJob(
            # The time comes first, so that new rows go to the end of the index.
            id=f"{draft.id_prefix}-{time.time_ns() // 1000:013x}{secrets.token_hex(12)}",
            endpoint=draft.endpoint,
            model=model.name,
            request=draft.build(iter(references)),
            images=files,
            metadata=draft.metadata,
            keep_content=draft.keep_content,
        )
