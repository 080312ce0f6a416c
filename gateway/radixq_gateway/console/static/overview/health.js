// The verdict on the fleet, and whether a model needs another worker.

import { count, duration, percent, plural } from "../format.js";
import { serverErrorsLink } from "../links.js";
import { link, notice } from "../widgets.js";
import { capacity, FULL } from "./totals.js";

const NOTICEABLE_WAIT_SECONDS = 5;

function shortage({ model, oldest_seconds }, workers) {
  const { ready, slots, running, kvUsed, kvTotal } = capacity(workers, model);
  if (!ready) return null;
  const advice = "If that lasts, add a worker.";
  if (oldest_seconds > NOTICEABLE_WAIT_SECONDS && running >= FULL * slots) {
    const load = `${count(running)} of ${count(slots)} slots are in use`;
    const wait = `a request has waited ${duration(1000 * oldest_seconds)}`;
    return notice("warn", `${model} is at capacity.`, `${load}, and ${wait}. ${advice}`);
  }
  if (kvTotal && kvUsed >= FULL * kvTotal) {
    const load = `Running requests hold ${percent(kvUsed / kvTotal)} of its KV cache.`;
    return notice("warn", `${model} is short of memory.`, `${load} ${advice}`);
  }
  return null;
}

function verdict({ broker, health, recent, workers }) {
  if (!broker) {
    return notice(
      "bad",
      "Down.",
      ["This gateway cannot reach the broker.", ...health.problems].join(" "),
    );
  }
  if (health.verdict === "down") return notice("bad", "Down.", health.problems.join(" "));
  if (health.verdict === "degraded") {
    return notice(
      "warn",
      "Degraded.",
      health.problems.join(" "),
      " ",
      recent.failures > 0 && link(serverErrorsLink(recent.start), "See the server errors"),
    );
  }
  const { ready, slots, running } = capacity(workers);
  const load = percent(Math.min(running / slots, 1));
  return notice(
    "good",
    "Healthy.",
    `${plural(ready, "worker")} ready, with ${load} of the slots in use.`,
  );
}

export function health(overview) {
  return [verdict(overview), overview.queues.map((queue) => shortage(queue, overview.workers))];
}
