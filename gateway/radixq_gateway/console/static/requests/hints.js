// What to try when a search finds nothing.

import { h } from "../dom.js";
import { batchLink, searchLink } from "../links.js";
import { empty, link } from "../widgets.js";

const NOUNS = { key_name: "key", model: "model" };
const ID = /^[a-z]+[-_][0-9a-f]{32,}$/;
const MAX_SUGGESTIONS = 5;

/** Names must match exactly, so this offers those that contain what was typed, in any case. */
function similarNames(filters, names, filter) {
  const typed = filters[filter];
  if (!typed || names[filter].includes(typed)) return null;
  const links = names[filter]
    .filter((name) => name.toLowerCase().includes(typed.toLowerCase()))
    .sort((a, b) => a.length - b.length)
    .slice(0, MAX_SUGGESTIONS)
    .map((name, index) => [
      index > 0 && " or ",
      link(searchLink({ ...filters, [filter]: name }), name),
    ]);
  return links.length ? [`Did you mean the ${NOUNS[filter]} `, links, "?"] : null;
}

function otherPlaces(filters) {
  if (filters.batch_id) {
    const page = link(batchLink(filters.batch_id), "the batch's page");
    return ["A refused line never becomes a request. Its reason is on ", page, "."];
  }
  if (ID.test(filters.text))
    return "A request that was refused before it was queued leaves no record.";
  if (filters.with_batches) {
    return filters.text && "Content that was deleted or never stored is not searched.";
  }
  const wider = searchLink({ ...filters, with_batches: true });
  return ["The lines of batches were left out. ", link(wider, "Search them too"), "."];
}

/** `isOver` says whether the search has reached the oldest request. */
export function nothingFound(filters, names, isOver) {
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
  const spellings = Object.keys(NOUNS).map((filter) => similarNames(filters, names, filter));
  const hints = spellings.some(Boolean) ? spellings : [otherPlaces(filters)];
  const lines = [...hints.filter(Boolean), link("#/requests", "Clear the filters")];
  return empty(
    isOver ? "No request matches." : "No match so far.",
    lines.map((line) => h("span.hint", {}, line)),
  );
}
