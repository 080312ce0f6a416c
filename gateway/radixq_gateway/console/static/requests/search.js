// The list of requests, newest first.

import { read } from "../api.js";
import { reason } from "../batches/lines.js";
import { h, show, update } from "../dom.js";
import { count, dateTime, duration, plural, tokens, UNKNOWN, when } from "../format.js";
import { batchLink, currentPlace, lineLink, requestLink, searchLink } from "../links.js";
import { push, redirect } from "../trail.js";
import { badge, card, link, loading, notice, table, twoLines } from "../widgets.js";
import { searchForm } from "./filters.js";
import { nothingFound } from "./hints.js";
import { activeMs } from "./timeline.js";

const NO_NAMES = { key_name: [], model: [] };

/** A chat's text has a line for each message, which begins with its role. */
const lastMessage = (prompt) => prompt.replace(/^(.*\n)?user: /s, "");

function marked(excerpt, text) {
  const at = text ? excerpt.toLowerCase().indexOf(text.toLowerCase()) : -1;
  if (at < 0) return excerpt;
  return [
    excerpt.slice(0, at),
    h("mark", {}, excerpt.slice(at, at + text.length)),
    excerpt.slice(at + text.length),
  ];
}

function columns(text) {
  const summary = ({ id, custom_id, prompt, answer }) => {
    const absence = prompt === null ? "Not stored" : "No text";
    const title = prompt ? marked(text ? prompt : lastMessage(prompt), text) : h("em", {}, absence);
    return twoLines(
      link(requestLink(id), title),
      answer ? marked(answer, text) : (custom_id ?? id),
    );
  };
  const time = (job, ms) => duration(activeMs({ job, retries: job.retries }, ms));
  const outcome = ({ status, error_code, attempts, retries }) => {
    const notes = [
      error_code !== status && error_code,
      attempts > 1 && plural(attempts, "attempt"),
      retries.length > 0 && "retried",
    ];
    return twoLines(badge(status), notes.filter(Boolean).join(" · "));
  };
  return [
    { title: "Accepted", cell: (row) => when(row.created_at) },
    { title: "Prompt and answer", kind: "wide", cell: summary },
    { title: "Status", cell: outcome },
    { title: "Key and model", cell: (row) => twoLines(row.key_name ?? UNKNOWN, row.model) },
    { title: "Tokens", kind: "number", cell: tokens },
    { title: "Queued", kind: "number", cell: (row) => time(row, row.queue_ms) },
    { title: "Total", kind: "number", cell: (row) => time(row, row.total_ms) },
  ];
}

/** A batch's lines that have the text as their custom_id, and never became requests. */
function linesCard(lines) {
  const place = ({ batch_id, line, custom_id }) =>
    link(batchLink(batch_id, { custom_id }), `Line ${count(line)} of ${batch_id}`);
  const columns = [
    { title: "Line", kind: "name", cell: place },
    { title: "Reason", kind: "prose", cell: reason },
  ];
  return lines.length > 0 && card("Lines that never ran", null, table(columns, lines));
}

/**
 * The results of one search. The gateway looks a bounded way back, and says where to go on.
 * `found` gathers `{rows, lines, next}`, and has them already on a return to the page.
 */
function results(filters, names, found, signal) {
  const [others, list, footer] = [h("div"), h("div", {}, loading()), h("footer")];
  const box = h("section.card.paged.results", { "aria-label": "Results" }, list, footer);

  function more(label, from) {
    const onclick = ({ target }) => target.ariaDisabled || extend(from);
    return h("button", { onclick }, label);
  }

  function draw() {
    const { rows, lines, next } = found;
    update(others, linesCard(lines));
    if (rows.length) update(list, table(columns(filters.text), rows));
    box.hidden = lines.length > 0 && !rows.length && !next;
    const reach = next ? `, back to ${dateTime(next.before)}` : "";
    show(
      footer,
      (next || rows.length > 0) && h("span.muted", {}, plural(rows.length, "request"), reach),
      next && more(next.before_id ? "Show older" : "Search further back", next),
    );
  }

  async function extend(from) {
    footer.querySelector("button")?.setAttribute("aria-disabled", "true");
    try {
      const page = await read("requests", { ...filters, ...from }, signal);
      if (page.batch_id) return box.isConnected && redirect(batchLink(page.batch_id));
      const firstNew = found.rows.length;
      if (!firstNew && !page.found.length) {
        show(list, nothingFound(filters, await names, !page.next));
      }
      const hadFocus = footer.contains(document.activeElement);
      Object.assign(found, {
        rows: [...found.rows, ...page.found],
        lines: page.lines,
        next: page.next,
      });
      draw();
      const focus = list.querySelectorAll("tbody a")[firstNew] ?? footer.querySelector("button");
      if (hadFocus) focus?.focus();
    } catch (error) {
      if (!found.rows.length) show(list);
      show(footer, notice("bad", error.message), more("Try again", from));
    }
  }

  if (found.rows.length) draw();
  else extend({});
  return [others, box];
}

export function searchPage(filters, stop, signal) {
  const names = read("names", {}, signal).catch(() => NO_NAMES); // the results report an outage
  stop.found ??= { rows: [] };
  const place = h("div.stack", {}, results(filters, names, stop.found, signal));
  function submit(wanted) {
    const line = lineLink(wanted.text);
    if (line) return location.assign(line);
    // Unlike a change of the hash, this leaves the form as it is, and so the focus.
    const found = { rows: [] };
    push(searchLink(wanted)).found = found;
    show(place, results(currentPlace().query, names, found, signal));
  }
  return h("div.stack", {}, h("h1", {}, "Requests"), searchForm(filters, names, submit), place);
}
