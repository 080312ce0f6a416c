"""Choosing the pool for a new job, and taking the options that it left open from that pool."""

from dataclasses import replace

from msgspec import structs

from radixq_shared.errors import RequestError, wrong_task
from radixq_shared.jobs import Sampling
from radixq_shared.pools import Needs, ServedModel, choose_pool
from radixq_shared.store.jobs.lifecycle import NewJob

_OPENAI_DEFAULTS = Sampling()


def place(job: NewJob, model: ServedModel) -> NewJob:
    """A pool that has no worker just now is chosen only if no other can run the job."""
    needs = Needs.of(job.request)
    if not model.capable(Needs(needs.task)):
        raise wrong_task(model.task)
    if not model.capable(Needs(needs.task, needs.images)):
        raise takes_no_images(model, "input")
    if not (capable := model.capable(needs)):
        return job  # it waits for a worker of this release
    pool = choose_pool(capable).pool
    chosen = {
        name: pool.sampling_defaults.get(name, getattr(_OPENAI_DEFAULTS, name))
        for name in job.open_options
    }
    sampling = structs.replace(job.request.sampling, **chosen)
    # A dialect that repeats a sampling option in its answers keeps it under the same name.
    repeated = {name: value for name, value in chosen.items() if name in job.options}
    return replace(
        job,
        pool=pool.name or None,
        request=structs.replace(job.request, sampling=sampling),
        options=job.options | repeated,
    )


def takes_no_images(model: ServedModel, param: str) -> RequestError:
    message = f"The model {model.name!r} does not take images."
    return RequestError(message, code="invalid_value", param=param)
