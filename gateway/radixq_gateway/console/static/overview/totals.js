// Sums over the fleet, and the row of figures that shows them.

import { compact, count, duration, percent, plural, ratio } from "../format.js";
import { serverErrorsLink } from "../links.js";
import { figure, link } from "../widgets.js";

export const FULL = 0.9; // the share of slots or memory from which it is called that

export const sum = (items, name) => items.reduce((total, item) => total + item[name], 0);

/** Of the workers that take jobs: those of one model, or of all. */
export function capacity(workers, model) {
  const ready = workers.filter(
    (each) => each.state === "ready" && (!model || each.model === model),
  );
  return {
    ready: ready.length,
    slots: sum(ready, "slots"),
    running: sum(ready, "running"),
    kvUsed: sum(ready, "kv_used"),
    kvTotal: sum(ready, "kv_total"),
  };
}

export function presentFigures({ queues, workers }) {
  const { ready, slots } = capacity(workers);
  const waiting = sum(queues, "waiting");
  const lines = sum(queues, "batch_waiting");
  const oldest = Math.max(0, ...queues.map((queue) => queue.oldest_seconds));
  const notes = [
    waiting && `oldest ${duration(1000 * oldest)}`,
    lines && `${compact(lines)} more in batches`,
  ];
  const models = queues.filter(({ model }) => capacity(workers, model).ready).length;
  return [
    figure("Waiting", count(waiting), notes.filter(Boolean).join(" · ") || "the queues are empty"),
    figure("Running", count(sum(queues, "running")), `in ${plural(slots, "slot")}`),
    figure("Workers ready", count(ready), `for ${plural(models, "model")}`),
  ];
}

export function pastFigures(buckets, span) {
  const known = buckets.map((bucket) => bucket.activity).filter(Boolean);
  const total = (name) => (known.length ? sum(known, name) : null);
  const note =
    known.length && known.length === buckets.length ? `in the last ${span}` : "counting…";
  const failures = total("failures");
  const errors = failures
    ? link(serverErrorsLink(known[0].start), count(failures))
    : count(failures);
  return [
    figure("Requests", count(total("requests")), note),
    figure("Server errors", errors, note),
    figure("Cache hit rate", percent(ratio(total("cached_tokens"), total("prompt_tokens"))), note),
  ];
}
