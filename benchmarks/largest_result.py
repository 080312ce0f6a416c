"""What the largest allowed result costs a worker: `python -m benchmarks.largest_result`.

Random tokens pass through the service's own code for outputs, and the outcome is stored in SQLite.
"""

import argparse
import random
import resource
import tempfile
from contextlib import closing

import tokenizers

import radixq_migrations
from radixq_gateway.jobs.result_limit import values_per_token
from radixq_shared.deltas import Logprobs
from radixq_shared.ids import new_id
from radixq_shared.jobs import JobRequest, Outcome, Sampling, Status, TextPrompt
from radixq_shared.messages import Work
from radixq_shared.settings import RequestLimits
from radixq_shared.store import Database
from radixq_shared.store.jobs import lifecycle
from radixq_worker.engine.protocol import Token
from radixq_worker.outputs.text import TextOutput
from radixq_worker.service.attempts.sent_deltas import SentDeltas
from radixq_worker.text.vocabulary import Vocabulary

VOCABULARY_SIZE = 50_000


def made_up_vocabulary() -> Vocabulary:
    ids = {f"{id:04x}": id for id in range(VOCABULARY_SIZE)}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(ids, []))
    backend.decoder = tokenizers.decoders.ByteLevel()
    return Vocabulary(backend, VOCABULARY_SIZE)


def random_token(top_logprobs: int | None) -> Token:
    chosen, *top = (int(random.random() * VOCABULARY_SIZE) for _ in range(1 + (top_logprobs or 0)))
    logprobs = Logprobs(-random.random(), top, [-random.random() for _ in top])
    return Token(0, chosen, 0, logprobs=None if top_logprobs is None else logprobs)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def measure(database: Database, limit: int, top_logprobs: int | None, stream: bool) -> str:
    vocabulary = made_up_vocabulary()
    sampling = Sampling(n=RequestLimits().max_choices, top_logprobs=top_logprobs)
    length = limit // (sampling.n * values_per_token(sampling))
    request = JobRequest([TextPrompt("Hello")], sampling)
    job = lifecycle.NewJob(id=new_id("cmpl-"), endpoint="", model="m", pool="m", request=request)
    with database.writing() as connection:
        lifecycle.accept(connection, job)
        claim = lifecycle.claim(connection, Work(job.id, lifecycle.FIRST_DISPATCH), "worker")
    assert claim
    idle, sent = peak_megabytes(), SentDeltas()
    outputs = [TextOutput(n, sampling, vocabulary, begins_text=True) for n in range(sampling.n)]
    for output in outputs * length:
        delta = output.push(random_token(top_logprobs))
        if stream:  # as `GatewayCheckpointer` does
            sent.add(delta)
    held = peak_megabytes() - idle
    outcome = Outcome(Status.COMPLETED, [output.choice() for output in outputs])
    with database.writing() as connection:
        lifecycle.finish(connection, claim, outcome)
    return f"{held:.0f} MB after the last token, and {peak_megabytes() - idle:.0f} MB at the peak."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max-result-values", type=int, default=RequestLimits().max_result_values)
    parser.add_argument("--top-logprobs", type=int)
    parser.add_argument("--stream", action="store_true")
    flags = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Database(f"sqlite:///{folder}/radixq.db")) as database,
    ):
        radixq_migrations.upgrade(database)
        print(measure(database, flags.max_result_values, flags.top_logprobs, flags.stream))


if __name__ == "__main__":
    main()
