// How far batches have got, and the table that lists them.

import { between, count, duration, ratio, UNKNOWN, when } from "../format.js";
import { batchLink } from "../links.js";
import { badge, code, empty, link, meter, table } from "../widgets.js";

/** Such as ["2 failed", "55 cancelled"]. */
export const unanswered = (batch) =>
  ["failed", "cancelled", "expired"]
    .filter((status) => batch[status])
    .map((status) => `${count(batch[status])} ${status}`);

export function progressMeter(batch) {
  const { completed, failed, cancelled, expired, ended, lines } = batch;
  return meter(
    [`${count(ended)} / ${count(lines)}`, ...unanswered(batch)].join(", "),
    [ratio(completed, lines), "good"],
    [ratio(failed, lines), "bad"],
    [ratio(cancelled + expired, lines), "idle"],
  );
}

/** At the rate so far. It is null if there is no rate to go by. */
export function timeLeft({ status, completed, ended, lines, in_progress_at }, now) {
  if (status !== "in_progress" || !completed) return null;
  const seconds = (between(in_progress_at, now) / 1000 / completed) * (lines - ended);
  return `about ${duration(1000 * Math.ceil(seconds))} left`;
}

export function batchesTable({ batches, now }) {
  if (!batches.length) {
    const command = code("radixq batch FILE -o OUT");
    return empty("No batches yet.", "Run a file of requests with ", command, ".");
  }
  const timing = (batch) =>
    batch.ended_at
      ? `took ${duration(between(batch.created_at, batch.ended_at))}`
      : (timeLeft(batch, now) ?? UNKNOWN);
  const columns = [
    { title: "Batch", kind: "name", cell: ({ id }) => link(batchLink(id), id) },
    { title: "State", cell: (batch) => badge(batch.status) },
    { title: "Progress", kind: "prose", cell: (batch) => batch.error ?? progressMeter(batch) },
    { title: "Time", cell: timing },
    { title: "Key", cell: (batch) => batch.key_name ?? UNKNOWN },
    { title: "Created", cell: (batch) => when(batch.created_at) },
  ];
  return table(columns, batches);
}
