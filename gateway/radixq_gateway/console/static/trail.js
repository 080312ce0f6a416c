// The tab's history, with what each page needs in order to be found again as it was left.

import { h } from "./dom.js";

const REMEMBERED = 20;

// These hold prompts, so they stay out of `history.state`, which the browser saves to disk.
const stops = new Map();
let current = null;

history.scrollRestoration = "manual";

/**
 * Note that the tab has moved to another entry of its history, while the old page is still shown.
 * Returns the entry's stop: `{address, top, height, next}`, and whatever its page has added.
 */
export function arrive() {
  if (current) {
    Object.assign(current, { top: scrollY, height: document.body.offsetHeight });
    current.next = location.hash;
  }
  if (!history.state) history.replaceState({ id: Math.random(), from: current?.address }, "");
  const { id } = history.state;
  current = stops.get(id) ?? { top: 0, height: 0 };
  current.address = location.hash || "#/";
  stops.delete(id);
  stops.set(id, current);
  if (stops.size > REMEMBERED) stops.delete(stops.keys().next().value);
  return current;
}

/** Add an entry for the page that is shown, and return its stop. */
export function push(address) {
  if (address === location.hash) return current;
  history.pushState(null, "", address);
  return arrive();
}

/** Change the address of the page that is shown, without adding an entry. */
export function rewrite(address) {
  history.replaceState(history.state, "", address);
  current.address = address;
}

/** Show another page in this one's place, so that Back skips this one. */
export function redirect(address) {
  rewrite(address);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export function forgetTrail() {
  stops.clear();
  current = null;
}

/** A link that goes back. If the tab began on this page, it is a plain link to `address`. */
export function backLink(address, name) {
  const { from } = history.state;
  if (!from) return h("a", { href: address }, `← ${name}`);
  function onclick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.back();
  }
  return h("a", { href: from, onclick }, "← Back");
}
