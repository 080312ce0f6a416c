// Every batch, newest first.

import { read } from "../api.js";
import { h, update } from "../dom.js";
import { batchesLink } from "../links.js";
import { poll } from "../polling.js";
import { link, loading } from "../widgets.js";
import { batchesTable } from "./progress.js";

export function batchesPage(query, signal) {
  const trouble = h("div");
  const list = h("section.card.paged", { "aria-label": "Batches" }, loading());

  async function refresh() {
    const page = await read("batches", query, signal);
    const [newest, older] = [
      query.after && link(batchesLink(), "Newest"),
      page.next && link(batchesLink(page.next), "Older"),
    ];
    update(list, batchesTable(page), h("footer", {}, newest, older));
  }

  poll(refresh, trouble, signal);
  return h("div.stack", {}, h("h1", {}, "Batches"), trouble, list);
}
