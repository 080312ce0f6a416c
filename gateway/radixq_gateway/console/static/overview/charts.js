// Which charts there are, and how each reads a bucket of activity.

import { compact, duration, percent, ratio } from "../format.js";
import { Chart } from "./chart.js";

// A bucket that has only just begun would make a spike of one request.
const MIN_SECONDS = 5;

const rate = (name, per) => (activity, seconds) =>
  seconds < MIN_SECONDS ? null : (per * activity[name]) / seconds;

function latency(title, name) {
  const series = [
    { name: "p50", tone: "busy", value: (activity) => activity[name]?.p50_ms },
    { name: "p95", tone: "second", value: (activity) => activity[name]?.p95_ms },
  ];
  return { title, note: "without batches", format: duration, series };
}

const CHARTS = [
  {
    title: "Requests",
    note: "per minute",
    format: compact,
    series: [
      { name: "Ended", tone: "busy", value: rate("requests", 60) },
      { name: "Server errors", tone: "bad", value: rate("failures", 60) },
    ],
  },
  {
    title: "Tokens",
    note: "per second",
    format: compact,
    series: [
      { name: "Generated", tone: "busy", value: rate("completion_tokens", 1) },
      { name: "Prompt", tone: "second", value: rate("prompt_tokens", 1) },
    ],
  },
  {
    title: "Cache hit rate",
    note: "of prompt tokens",
    format: percent,
    top: 1,
    series: [
      {
        name: "Cached",
        tone: "good",
        value: (each) => ratio(each.cached_tokens, each.prompt_tokens),
      },
    ],
  },
  latency("Time in the queue", "queue"),
  latency("Time to first token", "first_token"),
  latency("Total time", "total"),
];

export const newCharts = () => CHARTS.map((spec) => new Chart(spec));
