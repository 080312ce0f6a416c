// The parts that pages are made of.

import { h } from "./dom.js";

const TONES = {
  good: ["completed", "ready"],
  busy: ["running", "validating", "in_progress", "finalizing"],
  warn: ["expired", "cancelling", "restarting", "draining", "disconnected", "released"],
  bad: ["failed", "refused", "lost", "crashed"],
};

export function badge(state) {
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(state));
  return h("span.badge", { class: tone }, state.replaceAll("_", " "));
}

export function card(title, note, ...body) {
  const head = h("header", {}, h("h2", {}, title), note && h("span.muted", {}, note));
  return h("section.card", { "aria-label": title }, head, body);
}

/** `tone` is "good", "warn" or "bad". */
export function notice(tone, headline, ...details) {
  const role = tone === "bad" ? "alert" : "status";
  return h(
    "div.notice",
    { class: tone, role },
    h("strong", {}, headline),
    " ",
    h("span", {}, details),
  );
}

export function empty(headline, ...advice) {
  return h("div.empty", {}, h("strong", {}, headline), h("p", {}, advice));
}

export const loading = () => h("div.empty.loading", { role: "status" }, "Loading…");
export const code = (text) => h("code", {}, text);
export const link = (href, text) => h("a", { href }, text);
export const field = (label, control) => h("label.field", {}, h("span", {}, label), control);
export const twoLines = (first, second) => [h("div", {}, first), h("div.muted.small", {}, second)];

/** Columns are `{title, cell(row), kind}`, where `kind` is "number", "name", "prose" or "wide". */
export function table(columns, rows) {
  const head = columns.map(({ title, kind }) => h("th", { scope: "col", class: kind }, title));
  const cells = (row) =>
    columns.map(({ title, cell, kind }) =>
      h("td", { class: kind, "data-title": title }, cell(row)),
    );
  const body = h(
    "tbody",
    {},
    rows.map((row) => h("tr", {}, cells(row))),
  );
  return h("div.scrolls", {}, h("table", {}, h("thead", {}, h("tr", {}, head)), body));
}

/** A bar of `[share, tone]` parts, beside the words that say the same. */
export function meter(label, ...parts) {
  const fills = parts.map(([share, tone]) => {
    return h("i", { class: tone, style: { width: `${100 * Math.min(share ?? 0, 1)}%` } });
  });
  return h(
    "div.meter",
    {},
    h("span.track", { "aria-hidden": "true" }, fills),
    h("span", {}, label),
  );
}

/** `facts` are `[name, value]`. Null values are left out, and so is a card that has no others. */
export function factsCard(title, facts) {
  const known = facts.filter(([, value]) => value !== null);
  const entries = known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]);
  return known.length > 0 && card(title, null, h("dl.facts", {}, entries));
}

/** A switch between views, each of which is `[address, label, isCurrent]`. */
export function segments(name, views) {
  const links = views.map(([href, label, isCurrent]) => {
    return h("a", { href, "aria-current": Boolean(isCurrent) && "true" }, label);
  });
  return h("nav.segments", { "aria-label": name }, links);
}

/** One speaker's part in a conversation. */
export function turn(speaker, ...parts) {
  return h("article.turn", {}, h("h3", {}, speaker), h("div.parts", {}, parts));
}

export function figure(label, value, note) {
  return h("div.figure", {}, h("dt", {}, label), h("dd", {}, value), h("dd.muted.small", {}, note));
}
