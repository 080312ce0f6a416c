// Where a request's time went: each wait, each attempt, and the last one's prefill and decode.

import { h } from "../dom.js";
import { between, duration, percent } from "../format.js";
import { searchLink } from "../links.js";
import { badge, card, link } from "../widgets.js";

const INTERRUPTIONS = {
  released: "an attempt that its worker gave back",
  crashed: "an attempt whose engine crashed",
  lost: "an attempt whose worker went silent",
};

/** A time in ms since acceptance, less any part of it in which the job had ended until a retry. */
export function activeMs({ job, retries }, ms) {
  if (ms === null) return null;
  const until = (moment) => Math.min(between(job.created_at, moment), ms);
  return retries.reduce((left, each) => left - (until(each.retried_at) - until(each.ended_at)), ms);
}

/** Spans of `{name, from, to}` in active ms. A `cause` can be blamed for its time. */
function* spansOf(details) {
  const { job, attempts, retries, now } = details;
  const at = (moment) => activeMs(details, between(job.created_at, moment ?? now));
  const queueing = job.batch_id ? "waiting for its turn in the batch" : "waiting in the queue";
  const wait = (from, to) => ({
    name: from ? "Queued again" : "Queued",
    from,
    to,
    tone: "idle",
    cause: queueing,
  });
  let reached = 0;
  const pending = [...retries];
  function* retriesBefore(moment) {
    while (pending.length && new Date(pending[0].retried_at) <= new Date(moment)) {
      const retry = pending.shift();
      const end = at(retry.ended_at);
      if (end > reached) yield wait(reached, end);
      yield { name: "Retried", from: end, to: end, retry };
      reached = end;
    }
  }
  for (const attempt of attempts) {
    yield* retriesBefore(attempt.started_at);
    const [from, to] = [at(attempt.started_at), at(attempt.ended_at)];
    if (from > reached || attempt === attempts[0]) yield wait(reached, from);
    reached = to;
    const whole = { name: `Attempt ${attempt.number}`, from, to, attempt };
    if (attempt.number !== job.attempts || job.first_token_ms === null) {
      const isSound = ["running", "completed"].includes(attempt.ending);
      const trouble = INTERRUPTIONS[attempt.ending] ?? "an attempt that did not complete";
      yield { ...whole, tone: isSound ? "busy" : "bad", cause: isSound ? "running" : trouble };
      continue;
    }
    const firstToken = Math.max(from, Math.min(activeMs(details, job.first_token_ms), to));
    yield { ...whole, tone: "whole" };
    yield {
      name: "Prefill",
      isPart: true,
      from,
      to: firstToken,
      tone: "second",
      cause: "reading the prompt",
    };
    if (job.completion_tokens) {
      yield {
        name: "Decode",
        isPart: true,
        from: firstToken,
        to,
        tone: "busy",
        cause: "generating the answer",
      };
    }
  }
  yield* retriesBefore(now);
  if (job.worker === null) yield wait(reached, at(job.finished_at));
}

function explanation(spans, total) {
  const times = new Map();
  for (const { cause, from, to } of spans) {
    if (cause) times.set(cause, (times.get(cause) ?? 0) + to - from);
  }
  const [cause, ms] = [...times].sort((a, b) => b[1] - a[1])[0];
  return `${percent(ms / total)} of ${duration(total)} went to ${cause}`;
}

export function timelineCard(details) {
  const spans = [...spansOf(details)];
  const total = Math.max(...spans.map((span) => span.to));
  const share = (ms) => `${(100 * ms) / (total || 1)}%`;
  const rows = spans.map(({ name, from, to, tone, isPart, attempt, retry }) => {
    if (retry) {
      const pause = duration(between(retry.ended_at, retry.retried_at));
      const words = ` ${pause} after it ended (${retry.ending}). That pause is not counted.`;
      return h("li", {}, h("span.retry", {}, h("b", {}, name), words));
    }
    const worker = attempt && [
      " on ",
      link(searchLink({ worker: attempt.worker, with_batches: true }), attempt.worker),
      " ",
      badge(attempt.ending),
    ];
    return h(
      "li",
      { class: isPart && "part" },
      h("span", {}, h("b", {}, name), worker),
      h(
        "span.lane",
        { "aria-hidden": "true" },
        h("i", { class: tone, style: { left: share(from), width: share(to - from) } }),
      ),
      h("span.number", {}, duration(to - from)),
    );
  });
  return card("Timeline", total > 0 && explanation(spans, total), h("ol.timeline", {}, rows));
}
