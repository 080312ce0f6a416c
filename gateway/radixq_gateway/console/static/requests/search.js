// The list of requests, newest first, and the form that narrows it.

import { read } from "../api.js";
import { h, show, update } from "../dom.js";
import { count, dateTime, duration, plural, UNKNOWN, when } from "../format.js";
import { currentPlace, requestLink, searchLink } from "../links.js";
import { badge, empty, field, link, loading, notice, table, twoLines } from "../widgets.js";

const STATUSES = [
  "queued",
  "running",
  "completed",
  "unsuccessful",
  "failed",
  "cancelled",
  "expired",
];
const SLOWNESS = [1, 5, 30, 300];
// Links set these, and the form only carries them along.
const CARRIED = { worker: "Worker", batch_id: "Batch" };

function choice(name, value, options) {
  const all = [["", "Any"], ...options];
  if (value && !all.some(([each]) => each === value)) all.push([value, value]);
  return h(
    "select",
    { name },
    all.map(([each, label]) => h("option", { value: each, selected: each === value }, label)),
  );
}

/** A moment as a datetime-local input wants it. The address holds it in UTC, to be shared. */
function localTime(moment) {
  const date = new Date(moment);
  if (Number.isNaN(date.getTime())) return null;
  return new Date(date - 60_000 * date.getTimezoneOffset()).toISOString().slice(0, 16);
}

function searchForm(filters, submit) {
  const input = (name, attributes) =>
    h("input", { name, value: filters[name], maxlength: 1000, ...attributes });
  const carried = Object.entries(CARRIED).filter(([name]) => filters[name]);
  // A search changes the address and leaves this form as it is, so the link can be out of date.
  const without = (name) => searchLink({ ...currentPlace().query, [name]: "" });
  const chips = carried.map(([name, label]) => [
    input(name, { type: "hidden" }),
    h(
      "a.chip",
      {
        href: without(name),
        title: "Remove this filter",
        onclick: ({ target }) => target.setAttribute("href", without(name)),
      },
      `${label} ${filters[name]} ×`,
    ),
  ]);
  const withBatches = input("with_batches", {
    type: "checkbox",
    value: "true",
    checked: "with_batches" in filters,
  });
  function onsubmit(event) {
    event.preventDefault();
    const wanted = Object.fromEntries(new FormData(event.target));
    submit({ ...wanted, before: wanted.before && new Date(wanted.before).toISOString() });
  }
  return h(
    "form.card.filters",
    {
      role: "search",
      onsubmit,
      onchange: ({ target }) =>
        target.matches("select, [type=checkbox]") && target.form.requestSubmit(),
    },
    field("Text or id", input("text", { type: "search", placeholder: "In prompts and answers" })),
    field(
      "Status",
      choice(
        "status",
        filters.status,
        STATUSES.map((status) => [status, status]),
      ),
    ),
    field(
      "Slower than",
      choice(
        "slower_than",
        filters.slower_than,
        SLOWNESS.map((s) => [`${s}`, duration(1000 * s)]),
      ),
    ),
    field("Key", input("key_name", { placeholder: "Any" })),
    field("Model", input("model", { placeholder: "Any" })),
    field("Before", input("before", { type: "datetime-local", value: localTime(filters.before) })),
    h("button.primary", {}, "Search"),
    h(
      "div.chips",
      {},
      !filters.batch_id && h("label.check", {}, withBatches, "Include the lines of batches"),
      chips,
    ),
  );
}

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
  const summary = ({ id, prompt, answer }) => {
    const absence = prompt === null ? "Not stored" : "No text";
    const title = prompt ? marked(text ? prompt : lastMessage(prompt), text) : h("em", {}, absence);
    return twoLines(link(requestLink(id), title), answer ? marked(answer, text) : id);
  };
  const outcome = ({ status, error_code, attempts }) => {
    const notes = [
      error_code !== status && error_code,
      attempts > 1 && plural(attempts, "attempt"),
    ];
    return twoLines(badge(status), notes.filter(Boolean).join(" · "));
  };
  return [
    { title: "Accepted", cell: (row) => when(row.created_at) },
    { title: "Prompt and answer", kind: "wide", cell: summary },
    { title: "Status", cell: outcome },
    { title: "Key and model", cell: (row) => twoLines(row.key_name ?? UNKNOWN, row.model) },
    {
      title: "Tokens",
      kind: "number",
      cell: (row) =>
        row.prompt_tokens === null
          ? UNKNOWN
          : `${count(row.prompt_tokens)} → ${count(row.completion_tokens)}`,
    },
    { title: "Queued", kind: "number", cell: (row) => duration(row.queue_ms) },
    { title: "Total", kind: "number", cell: (row) => duration(row.total_ms) },
  ];
}

function nothingFound(filters, isOver) {
  if (isOver && !Object.values(filters).some(Boolean)) {
    return empty(
      "No requests yet, outside batches.",
      "Try the ",
      link("#/playground", "playground"),
      ", or include ",
      link(searchLink({ with_batches: true }), "the lines of batches"),
      ".",
    );
  }
  const headline = isOver ? "No request matches." : "No match so far.";
  return empty(
    headline,
    filters.text && "Content that was deleted or never stored is not searched. ",
    link("#/requests", "Clear the filters"),
  );
}

/** The results of one search. The gateway looks a bounded way back, and says where to go on. */
function results(filters, signal) {
  const [list, footer] = [h("div", {}, loading()), h("footer")];
  const rows = [];

  async function extend(from) {
    footer.querySelector("button")?.setAttribute("aria-disabled", "true");
    const more = (label, place) => {
      const onclick = ({ target }) => target.ariaDisabled || extend(place);
      return h("button", { onclick }, label);
    };
    try {
      const { found, next } = await read("requests", { ...filters, ...from }, signal);
      const [firstNew, hadFocus] = [rows.length, footer.contains(document.activeElement)];
      rows.push(...found);
      update(list, rows.length ? table(columns(filters.text), rows) : nothingFound(filters, !next));
      const reach = next ? `, back to ${dateTime(next.before)}` : "";
      const button = next && more(next.before_id ? "Show older" : "Search further back", next);
      show(
        footer,
        (next || rows.length > 0) && h("span.muted", {}, plural(rows.length, "request"), reach),
        button,
      );
      if (hadFocus) (list.querySelectorAll("tbody a")[firstNew] ?? button)?.focus();
    } catch (error) {
      if (!rows.length) show(list);
      show(footer, notice("bad", error.message), more("Try again", from));
    }
  }

  extend({});
  return h("section.card.results", { "aria-label": "Results" }, list, footer);
}

export function searchPage(filters, signal) {
  const place = h("div", {}, results(filters, signal));
  function submit(wanted) {
    // Unlike a change of the hash, this leaves the form as it is, and so the focus.
    const address = searchLink(wanted);
    if (address !== location.hash) history.pushState(null, "", address);
    show(place, results(currentPlace().query, signal));
  }
  return h("div.stack", {}, h("h1", {}, "Requests"), searchForm(filters, submit), place);
}
