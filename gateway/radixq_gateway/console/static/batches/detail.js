// One batch: its progress, usage, files, reasons and lines. It refreshes until the end.

import { read } from "../api.js";
import { h, show, update } from "../dom.js";
import { between, count, dateTime, duration, percent, ratio } from "../format.js";
import { searchLink } from "../links.js";
import { poll } from "../polling.js";
import { backLink } from "../trail.js";
import { badge, card, empty, factsCard, figure, link, loading, table } from "../widgets.js";
import { Files } from "./files.js";
import { Lines } from "./lines.js";
import { progressMeter, timeLeft, unanswered } from "./progress.js";

function figures({ batch, usage, now }) {
  const { lines, completed, ended, created_at, ended_at } = batch;
  const { prompt_tokens, cached_tokens, completion_tokens } = usage;
  const share = (part, whole, words) => whole > 0 && `${percent(ratio(part, whole))} ${words}`;
  return [
    figure("Lines", count(lines), !ended_at && `${count(lines - ended)} to go`),
    figure("Completed", count(completed)),
    figure("Unsuccessful", count(ended - completed), unanswered(batch).join(" · ")),
    figure(
      "Time",
      duration(between(created_at, ended_at ?? now)),
      !ended_at && (timeLeft(batch, now) ?? "so far"),
    ),
    figure("Prompt tokens", count(prompt_tokens), share(cached_tokens, prompt_tokens, "cached")),
    figure("Generated tokens", count(completion_tokens)),
  ];
}

function facts({ batch }) {
  const { id, key_name, models, ended_at } = batch;
  const requests = link(searchLink({ batch_id: id }), "Search their prompts and answers");
  return [
    factsCard("Details", [
      ["Created", dateTime(batch.created_at)],
      ended_at ? ["Ended", dateTime(ended_at)] : ["Deadline", dateTime(batch.expires_at)],
      ["Endpoint", batch.endpoint],
      [models.length > 1 ? "Models" : "Model", models.join(", ") || null],
      ["Key", key_name && link(searchLink({ key_name, with_batches: true }), key_name)],
      ["Requests", batch.lines ? requests : null],
    ]),
    factsCard("Metadata", Object.entries(batch.metadata)),
  ];
}

function errorsCard({ errors }) {
  const columns = [
    { title: "Line", kind: "number", cell: ({ line }) => count(line) },
    { title: "Reason", cell: ({ code }) => code },
    { title: "Message", kind: "prose", cell: ({ message }) => message },
  ];
  return errors.length > 0 && card("Why the batch failed", null, table(columns, errors));
}

export function batchPage(id, query, signal) {
  const [trouble, summary, aside] = [h("div"), h("div.stack"), h("div.beside")];
  const heading = h("h1.id", {}, id);
  const body = h("div.stack", {}, loading());
  const [files, lines] = [new Files(id), new Lines(id, query, signal)];

  async function refresh() {
    let details;
    try {
      details = await read(`batches/${encodeURIComponent(id)}`, {}, signal);
    } catch (error) {
      if (error.code !== "not_found") throw error;
      const others = link("#/batches", "See all batches");
      show(body, h("div.card", {}, empty("There is no such batch.", others)));
      return false;
    }
    const { batch } = details;
    await lines.refresh(details);
    update(heading, id, " ", badge(batch.status));
    update(
      summary,
      errorsCard(batch),
      batch.lines > 0 && [
        h("div.progress", {}, progressMeter(batch)),
        h("dl.card.figures", {}, figures(details)),
      ],
    );
    update(aside, facts(details));
    files.draw(details);
    if (!summary.isConnected) {
      show(body, summary, h("div.batch", {}, files.element, aside), lines.element);
      if (Object.keys(query).length && !scrollY) lines.reveal(); // the address names some lines
    }
    return !batch.ended_at;
  }

  poll(refresh, trouble, signal);
  return h("div.stack", {}, h("div", {}, backLink("#/batches", "Batches"), heading), trouble, body);
}
