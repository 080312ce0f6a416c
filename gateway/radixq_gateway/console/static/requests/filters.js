// The form that narrows the list of requests.

import { h, show } from "../dom.js";
import { duration, when } from "../format.js";
import { currentPlace, searchLink } from "../links.js";
import { field } from "../widgets.js";

const STATUSES = [
  "queued",
  "running",
  "completed",
  "unsuccessful",
  "server_fault",
  "failed",
  "cancelled",
  "expired",
];
const LABELS = { server_fault: "server error" };
const SLOWNESS = [1, 5, 30, 300];
// Links set these, and the form only carries them along.
const CARRIED = {
  worker: (id) => `Worker ${id}`,
  batch_id: (id) => `Batch ${id}`,
  end_user: (name) => `End user ${name}`,
  ended_since: (moment) => `Ended since ${isMoment(moment) ? when(moment) : moment}`,
};

const isMoment = (text) => !Number.isNaN(Date.parse(text));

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
  if (!isMoment(moment)) return null;
  const date = new Date(moment);
  return new Date(date - 60_000 * date.getTimezoneOffset()).toISOString().slice(0, 16);
}

function chip(name, value) {
  // A search changes the address and leaves the form as it is, so the link can be out of date.
  const without = () => searchLink({ ...currentPlace().query, [name]: "" });
  const onclick = ({ target }) => target.setAttribute("href", without());
  const label = `${CARRIED[name](value)} ×`;
  return [
    h("input", { type: "hidden", name, value }),
    h("a.chip", { href: without(), title: "Remove this filter", onclick }, label),
  ];
}

/** `names` is a promise of the values to offer for `key_name` and `model`. */
export function searchForm(filters, names, submit) {
  const input = (name, attributes) =>
    h("input", { name, value: filters[name], maxlength: 1000, ...attributes });

  function nameField(label, name) {
    const offers = h("datalist", { id: `${name}-offers` });
    const option = (value) => h("option", { value });
    names.then((known) => show(offers, known[name].map(option)));
    const attributes = { placeholder: "Any", list: offers.id, autocapitalize: "off" };
    return [field(label, input(name, attributes)), offers];
  }

  function onsubmit(event) {
    event.preventDefault();
    const typed = [...new FormData(event.target)].map(([name, value]) => [name, value.trim()]);
    const wanted = Object.fromEntries(typed);
    submit({ ...wanted, before: wanted.before && new Date(wanted.before).toISOString() });
  }

  const withBatches = input("with_batches", {
    type: "checkbox",
    value: "true",
    checked: "with_batches" in filters,
  });
  const statuses = STATUSES.map((status) => [status, LABELS[status] ?? status]);
  const slowness = SLOWNESS.map((seconds) => [`${seconds}`, duration(1000 * seconds)]);
  const placeholder = "Words, any id, or a custom_id";
  return h(
    "form.card.filters",
    {
      role: "search",
      onsubmit,
      onchange: ({ target }) =>
        target.matches("select, [type=checkbox]") && target.form.requestSubmit(),
    },
    field("Text or id", input("text", { type: "search", placeholder })),
    field("Status", choice("status", filters.status, statuses)),
    field("Error code", input("error_code", { placeholder: "Any", autocapitalize: "off" })),
    field("Slower than", choice("slower_than", filters.slower_than, slowness)),
    nameField("Key", "key_name"),
    nameField("Model", "model"),
    field("Before", input("before", { type: "datetime-local", value: localTime(filters.before) })),
    h("button.primary", {}, "Search"),
    h(
      "div.chips",
      {},
      !filters.batch_id && h("label.check", {}, withBatches, "Include the lines of batches"),
      Object.keys(CARRIED).map((name) => Boolean(filters[name]) && chip(name, filters[name])),
    ),
  );
}
