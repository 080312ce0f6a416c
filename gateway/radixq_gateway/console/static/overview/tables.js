// The overview's tables: queues, workers, batches and usage.

import { batchesTable } from "../batches/progress.js";
import { between, compact, count, duration, percent, ratio, UNKNOWN } from "../format.js";
import { searchLink } from "../links.js";
import { badge, card, code, empty, link, meter, table, twoLines } from "../widgets.js";
import { capacity, FULL, sum } from "./totals.js";

const GONE = ["lost", "stopped"];
const LATE_MS = 3000; // for a heartbeat, of which there is one a second

function usage(used, total, label) {
  const share = ratio(used, total);
  return meter(label, [share, share >= FULL ? "warn" : "busy"]);
}

const slotUsage = ({ running, slots }) =>
  usage(running, slots, `${count(running)} / ${count(slots)}`);

export function queuesCard({ queues, workers }) {
  const rows = queues.map((queue) => ({ ...queue, fleet: capacity(workers, queue.model) }));
  const columns = [
    { title: "Model", kind: "name", cell: ({ model }) => link(searchLink({ model }), model) },
    { title: "Waiting", kind: "number", cell: (row) => count(row.waiting) },
    {
      title: "Oldest",
      kind: "number",
      cell: (row) => duration(row.waiting ? 1000 * row.oldest_seconds : null),
    },
    { title: "In batches", kind: "number", cell: (row) => count(row.batch_waiting) },
    { title: "Slots in use", cell: ({ fleet }) => (fleet.ready ? slotUsage(fleet) : "no worker") },
  ];
  const nothing = empty("No queues yet.", "Each model gets one when its first worker starts.");
  return card("Queues", null, rows.length ? table(columns, rows) : nothing);
}

export function workersCard({ now, workers }) {
  const ifAlive = (cell) => (worker) => (GONE.includes(worker.state) ? UNKNOWN : cell(worker));
  const cache = ({ kv_used, kv_total }) => {
    return kv_total
      ? usage(kv_used, kv_total, `${compact(kv_used)} / ${compact(kv_total)}`)
      : UNKNOWN;
  };
  const requests = ({ id }) => link(searchLink({ worker: id, with_batches: true }), id);
  const age = ({ state, started_at, last_seen }) => {
    const silence = between(last_seen, now);
    if (silence > LATE_MS || GONE.includes(state)) return `last heard ${duration(silence)} ago`;
    return `up for ${duration(between(started_at, now))}`;
  };
  const columns = [
    { title: "Worker", kind: "name", cell: requests },
    { title: "State", cell: (worker) => [badge(worker.state), ` ${age(worker)}`] },
    { title: "Slots in use", cell: ifAlive(slotUsage) },
    { title: "KV tokens in use", cell: ifAlive(cache) },
    { title: "Model", cell: (worker) => worker.model },
    { title: "Version", cell: (worker) => worker.version ?? UNKNOWN },
    { title: "Device", cell: (worker) => worker.device },
  ];
  const nothing = empty(
    "No workers.",
    "Start one with ",
    code("radixq worker MODEL"),
    ", on the same database and broker.",
  );
  return card("Workers", null, workers.length ? table(columns, workers) : nothing);
}

export function batchesCard(overview) {
  const all = overview.batches.length > 0 && link("#/batches", "See all");
  return card("Batches", all, batchesTable(overview));
}

export function usageCard(rows) {
  const tokens = (row) => row.prompt_tokens + row.completion_tokens;
  const all = sum(rows, "prompt_tokens") + sum(rows, "completion_tokens");
  const hasOneModel = rows.every((row) => row.model === rows[0].model);
  const who = ({ key_name, model }) => {
    const requests = searchLink({ key_name, model, with_batches: true });
    const name = key_name ? link(requests, key_name) : "no key";
    return hasOneModel ? name : twoLines(name, model);
  };
  const columns = [
    { title: "Key", kind: "name", cell: who },
    { title: "Requests", kind: "number", cell: (row) => count(row.requests) },
    { title: "Prompt", kind: "number", cell: (row) => compact(row.prompt_tokens) },
    {
      title: "Cached",
      kind: "number",
      cell: (row) => percent(ratio(row.cached_tokens, row.prompt_tokens)),
    },
    { title: "Generated", kind: "number", cell: (row) => compact(row.completion_tokens) },
    {
      title: "Share of tokens",
      cell: (row) => meter(percent(ratio(tokens(row), all)), [ratio(tokens(row), all), "busy"]),
    },
  ];
  const nothing = empty(
    "No requests yet today.",
    "Try one in the ",
    link("#/playground", "playground"),
    ".",
  );
  return card("Usage today", "since 00:00 UTC", rows.length ? table(columns, rows) : nothing);
}
