// The overview. Its three sources refresh apart, so a slow one holds up neither of the others.

import { read } from "../api.js";
import { h, update } from "../dom.js";
import { poll } from "../polling.js";
import { loading, segments } from "../widgets.js";
import { newCharts } from "./charts.js";
import { health } from "./health.js";
import { batchesCard, queuesCard, usageCard, workersCard } from "./tables.js";
import { pastFigures, presentFigures } from "./totals.js";

const SPANS = { "15m": "15 min", "1h": "1 h", "6h": "6 h", "24h": "24 h" };
const USAGE_MS = 10_000;

export function overviewPage(query, signal) {
  const span = Object.hasOwn(SPANS, query.span) ? query.span : "15m";
  const troubles = [h("div"), h("div"), h("div")];
  const [verdict, figures] = [h("div.stack.verdict"), h("dl.card.figures")];
  const [queues, usage, workers, batches] = [h("div"), h("div"), h("div"), h("div")];
  const charts = newCharts();
  const waiting = loading();
  const body = h(
    "div.stack",
    { hidden: true },
    verdict,
    figures,
    h(
      "div.charts",
      {},
      charts.map((chart) => chart.element),
    ),
    h("div.pair", {}, queues, usage),
    workers,
    batches,
  );
  let overview = null;
  let buckets = [];

  function summarise() {
    if (!overview) return;
    update(verdict, health(overview));
    update(figures, presentFigures(overview), pastFigures(buckets, SPANS[span]));
    waiting.remove();
    body.hidden = false;
  }

  async function refreshFleet() {
    overview = await read("overview", {}, signal);
    update(queues, queuesCard(overview));
    update(workers, workersCard(overview));
    update(batches, batchesCard(overview));
    summarise();
  }

  async function refreshActivity() {
    buckets = await read("activity", { span }, signal);
    for (const chart of charts) chart.draw(buckets);
    summarise();
  }

  poll(refreshFleet, troubles[0], signal);
  poll(refreshActivity, troubles[1], signal);
  poll(
    async () => update(usage, usageCard(await read("usage", {}, signal))),
    troubles[2],
    signal,
    USAGE_MS,
  );

  const choices = Object.entries(SPANS).map(([name, label]) => {
    return [`#/?span=${name}`, label, name === span];
  });
  return h(
    "div.stack.overview",
    {},
    h("div.heading", {}, h("h1", {}, "Overview"), segments("Time span", choices)),
    h("div.troubles", {}, troubles),
    waiting,
    body,
  );
}
