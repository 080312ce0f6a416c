// A batch's lines, a page at a time, under a summary of why some did not complete.

import { read } from "../api.js";
import { h, update } from "../dom.js";
import { count, tokens, UNKNOWN } from "../format.js";
import { batchLink, placeOf, requestLink } from "../links.js";
import { rewrite } from "../trail.js";
import { badge, card, empty, field, link, notice, segments, table, twoLines } from "../widgets.js";

const absent = (words) => h("em.muted", {}, words);

/** A refused line counts as failed, but never became a request. */
const stateOf = ({ id, status }) => (id === null && status === "failed" ? "refused" : status);

export const reason = ({ error_code, error_message }) =>
  twoLines(error_message ?? absent("Message not stored"), error_code);

function result(line) {
  const { status, error_code, answer } = line;
  if (error_code) return reason(line);
  if (status !== "completed") return null;
  return h("div.excerpt", {}, answer || absent(answer === null ? "Not stored" : "No text"));
}

function name({ id, custom_id }) {
  const label = custom_id === null ? absent("Not stored") : h("bdi", {}, custom_id);
  return h("div.custom-id", { title: custom_id }, id ? link(requestLink(id), label) : label);
}

const COLUMNS = [
  { title: "Line", kind: "number", cell: ({ line }) => count(line) },
  { title: "custom_id", kind: "name", cell: name },
  { title: "Status", cell: (line) => badge(stateOf(line)) },
  { title: "Tokens", kind: "number", cell: tokens },
  { title: "Answer or reason", kind: "prose", cell: result },
];

export class Lines {
  #id;
  #view; // the address's query: the filters, and `after` or `before` a line
  #signal;
  #batch = null;
  #loads = 0;
  #reasons = h("div");
  #filters = h("div.chips");
  #list = h("div");
  #footer = h("footer");
  #card = h("section.card.paged.lines", { "aria-label": "Lines", tabindex: -1 });
  element = h("div.stack", { onclick: (event) => this.#follow(event) }, this.#reasons, this.#card);

  constructor(id, view, signal) {
    [this.#id, this.#view, this.#signal] = [id, view, signal];
    const header = h("header", {}, h("h2", {}, "Lines"), this.#filters, this.#form());
    this.#card.append(header, this.#list, this.#footer);
  }

  async refresh({ batch, reasons }) {
    this.#batch = batch;
    this.element.hidden = Boolean(batch.ended_at) && !batch.lines;
    update(this.#reasons, reasons.length > 0 && this.#reasonsCard(reasons));
    await this.#load();
  }

  #reasonsCard(reasons) {
    const filter = ({ error_code }) => link(batchLink(this.#id, { error_code }), error_code);
    const columns = [
      { title: "Reason", kind: "name", cell: filter },
      { title: "Lines", kind: "number", cell: ({ lines }) => count(lines) },
      { title: "First line", kind: "number", cell: ({ first_line }) => count(first_line) },
      { title: "Its message", kind: "prose", cell: (each) => each.error_message ?? UNKNOWN },
    ];
    return card("Reasons", "why lines did not complete", table(columns, reasons));
  }

  #form() {
    const line = h("input", { type: "number", min: 1, max: 1e9 });
    const customId = h("input", { type: "search", maxlength: 1000, autocapitalize: "off" });
    const form = (label, input, view) => {
      const onsubmit = (event) => {
        event.preventDefault();
        this.#go(view());
        input.value = "";
      };
      return h("form", { onsubmit }, field(label, input));
    };
    return [
      form("Go to line", line, () => ({ after: line.valueAsNumber - 1 })),
      form("Find a custom_id", customId, () => ({ custom_id: customId.value.trim() })),
    ];
  }

  /** Links to other lines of this batch change the list, and leave the rest of the page alone. */
  #follow(event) {
    const place = placeOf(event.target.closest("a")?.hash ?? "");
    if (place.page !== "batches" || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    this.#go(place.query);
  }

  async #go(view) {
    const address = batchLink(this.#id, view);
    rewrite(address);
    this.#view = placeOf(address).query;
    await this.#load();
    this.reveal();
  }

  reveal() {
    if (!this.#card.contains(document.activeElement)) this.#card.focus({ preventScroll: true });
    const { top } = this.#card.getBoundingClientRect();
    if (top < 0 || top > innerHeight / 2) this.#card.scrollIntoView();
  }

  async #load() {
    const [view, load] = [this.#view, ++this.#loads];
    const { after, before, ...filters } = view;
    const page = await read(`batches/${this.#id}/lines`, view, this.#signal).catch(
      (error) => error,
    );
    if (load !== this.#loads) return; // a later load has newer lines, or other ones
    update(this.#filters, this.#choices(filters));
    if (page instanceof Error) {
      update(this.#list, notice("bad", page.message));
      update(this.#footer, link(batchLink(this.#id, view), "Try again"));
    } else {
      this.#draw(page, filters);
    }
  }

  #draw({ lines, previous, next }, filters) {
    const turn = (place, label) =>
      place && link(batchLink(this.#id, { ...filters, ...place }), label);
    const range = lines.length > 0 && `${count(lines[0].line)} to ${count(lines.at(-1).line)}`;
    update(this.#list, lines.length ? table(COLUMNS, lines) : this.#nothing(filters, previous));
    update(
      this.#footer,
      (previous || next) && [
        h("span.muted", {}, range && `Lines ${range}`),
        h("span", {}, turn(previous, "Previous")),
        h("span", {}, turn(next, "Next")),
      ],
    );
  }

  #choices({ unsuccessful, error_code, custom_id }) {
    const all = batchLink(this.#id);
    const narrower = error_code ?? custom_id;
    return [
      segments("Which lines", [
        [all, "All", !unsuccessful && !narrower],
        [batchLink(this.#id, { unsuccessful: true }), "Unsuccessful", unsuccessful],
      ]),
      narrower && h("a.chip", { href: all, title: "Remove this filter" }, `${narrower} ×`),
    ];
  }

  #nothing({ unsuccessful, error_code, custom_id }, hasEarlierLines) {
    const { status, ended_at, completed, ended } = this.#batch;
    if (status === "validating") return empty("Lines appear here as the file is loaded.");
    if (hasEarlierLines) return empty("There are no more lines.");
    if (custom_id) return empty("No line has that custom_id.", "It must match exactly.");
    if (error_code) return empty("No line has that reason.");
    if (unsuccessful && completed === ended) {
      return empty(ended_at ? "Every line completed." : "No line is unsuccessful so far.");
    }
    return empty("No lines are stored for this batch.");
  }
}
