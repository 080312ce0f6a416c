// One request: its figures, timeline, conversation and parameters. It refreshes until the end.

import { read } from "../api.js";
import { h, show, update } from "../dom.js";
import {
  amount,
  between,
  compact,
  count,
  dateTime,
  duration,
  percent,
  plural,
  ratio,
} from "../format.js";
import { batchLink, searchLink } from "../links.js";
import { poll } from "../polling.js";
import { backLink } from "../trail.js";
import {
  badge,
  card,
  code,
  empty,
  factsCard,
  figure,
  link,
  loading,
  notice,
  turn,
} from "../widgets.js";
import { storedImage } from "./images.js";
import { activeMs, timelineCard } from "./timeline.js";

function figures(details) {
  const { job, now } = details;
  const { first_token_ms, total_ms, prompt_tokens, cached_tokens, completion_tokens } = job;
  const time = (ms) => duration(activeMs(details, ms));
  // After a second attempt, it is not known how many of the tokens were that one's.
  const decoding = job.attempts === 1 && first_token_ms !== null ? total_ms - first_token_ms : 0;
  const speed =
    decoding > 0 &&
    completion_tokens > 1 &&
    `${compact((1000 * (completion_tokens - 1)) / decoding)} a second`;
  return [
    figure("Queued", time(job.queue_ms), job.attempts > 1 && `until attempt ${job.attempts}`),
    figure("First token", time(first_token_ms)),
    figure("Total", time(total_ms ?? between(job.created_at, now)), total_ms === null && "so far"),
    figure(
      "Prompt tokens",
      count(prompt_tokens),
      job.images > 0 && `with ${plural(job.images, "image")}`,
    ),
    figure(
      "Cached",
      percent(ratio(cached_tokens, prompt_tokens)),
      prompt_tokens > 0 && plural(cached_tokens, "token"),
    ),
    figure("Generated tokens", count(completion_tokens), speed),
  ];
}

function facts({ job, content }) {
  const filter = (name) =>
    job[name] &&
    link(searchLink({ [name]: job[name], with_batches: Boolean(job.batch_id) }), job[name]);
  return [
    factsCard("Details", [
      ["Accepted", dateTime(job.created_at)],
      ["Endpoint", job.endpoint],
      ["Model", filter("model")],
      ["Team", job.team],
      ["Key", filter("key_name")],
      ["End user", filter("end_user")],
      ["Request id", job.request_id],
      ["Client's request id", job.client_request_id],
      ["Batch", job.batch_id && link(batchLink(job.batch_id), job.batch_id)],
      ["Line", job.line && link(batchLink(job.batch_id, { after: job.line - 1 }), count(job.line))],
      ["custom_id", job.custom_id],
      ["Finish reason", job.finish_reason],
      ["Cost", job.cost ? amount(job.cost) : null],
    ]),
    factsCard("Parameters", Object.entries(content?.parameters ?? {})),
    factsCard("Metadata", Object.entries(content?.metadata ?? {})),
  ];
}

function turns(list, jobId, signal) {
  const part = ({ kind, value }) => {
    if (kind === "image") return storedImage(jobId, value, signal);
    return h("div.text", { class: kind !== "text" && kind }, value);
  };
  return list.map(({ speaker, parts }) => turn(speaker, parts.map(part)));
}

function conversation({ job, content }, signal) {
  if (!content) {
    const why = [
      "It was sent with ",
      code("store: false"),
      ", deleted, or removed by retention. Its times and usage stay.",
    ];
    return card("Conversation", null, empty("Its content is not stored.", why));
  }
  const none = job.finished_at
    ? empty("There is no answer.")
    : empty("No answer yet.", "It appears here when the request ends.");
  return [
    card("Prompt", null, turns(content.prompt, job.id, signal)),
    card("Answer", null, content.answer.length ? turns(content.answer, job.id, signal) : none),
  ];
}

export function requestPage(id, signal) {
  const [trouble, summary, said, aside] = [
    h("div"),
    h("div.stack"),
    h("div.stack"),
    h("div.stack"),
  ];
  const heading = h("h1.id", {}, id);
  const body = h("div.stack", {}, loading());
  let shown = null;

  async function refresh() {
    let details;
    try {
      details = await read(`requests/${encodeURIComponent(id)}`, {}, signal);
    } catch (error) {
      if (error.code !== "not_found") throw error;
      show(
        body,
        h(
          "div.card",
          {},
          empty(
            "There is no such request.",
            "One that was refused before it was queued leaves no record.",
          ),
        ),
      );
      return false;
    }
    const { job, content } = details;
    const failure =
      job.error_code &&
      notice(job.status === "failed" ? "bad" : "warn", job.error_code, content?.error);
    update(heading, id, " ", badge(job.status));
    update(summary, failure, h("dl.card.figures", {}, figures(details)), timelineCard(details));
    update(aside, facts(details));
    if (!shown) show(body, summary, h("div.request", {}, said, aside));
    if (shown?.job.finished_at !== job.finished_at) show(said, conversation(details, signal));
    shown = details;
    return !job.finished_at;
  }

  poll(refresh, trouble, signal);
  return h(
    "div.stack",
    {},
    h("div", {}, backLink("#/requests", "Requests"), heading),
    trouble,
    body,
  );
}
