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

/** Spans of `{name, from, to}` in ms since acceptance. A `cause` can be blamed for its time. */
function* spansOf({ job, attempts, now }) {
  const at = (moment) => between(job.created_at, moment ?? now);
  const queueing = job.batch_id ? "waiting for its turn in the batch" : "waiting in the queue";
  const wait = (from, to) => ({
    name: from ? "Queued again" : "Queued",
    from,
    to,
    tone: "idle",
    cause: queueing,
  });
  let reached = 0;
  for (const attempt of attempts) {
    const [from, to] = [at(attempt.started_at), at(attempt.ended_at)];
    if (from > reached || attempt === attempts[0]) yield wait(reached, from);
    reached = to;
    const whole = { name: `Attempt ${attempt.number}`, from, to, attempt };
    if (attempt.number !== job.attempts || job.first_token_ms === null) {
      const cause =
        attempt.ending === "running"
          ? "running"
          : (INTERRUPTIONS[attempt.ending] ?? "an attempt that did not complete");
      yield { ...whole, tone: attempt.ending === "running" ? "busy" : "bad", cause };
      continue;
    }
    const firstToken = Math.max(from, Math.min(job.first_token_ms, to));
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
  const rows = spans.map(({ name, from, to, tone, isPart, attempt }) => {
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
