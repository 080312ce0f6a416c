// A line chart over time. The pointer or the arrow keys pick a moment, and the legend reads it out.

import { h, svg, update } from "../dom.js";
import { minute, second, UNKNOWN } from "../format.js";

const SIZE = 100; // of the drawing, which is stretched to fit
const STEPS = { ArrowLeft: -1, ArrowRight: 1 };

/** The least round number that is at least `value`, and whose half is round too. */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 3, 4, 6, 8, 10].find((factor) => power * factor >= value);
}

/** The `[index, value]` pairs of each stretch that has no gap. */
function runs(values) {
  const found = [];
  values.forEach((value, index) => {
    if (value === null) return;
    if (index === 0 || values[index - 1] === null) found.push([]);
    found.at(-1).push([index, value]);
  });
  return found;
}

export class Chart {
  #spec;
  #buckets = [];
  #picked = null;
  #legend = h("div.legend");
  #scale = h("div.scale", { "aria-hidden": "true" });
  #times = h("div.times", { "aria-hidden": "true" });
  #plot;

  /** `series` are `{name, tone, value(activity, seconds)}`. `top` fixes the scale. */
  constructor(spec) {
    this.#spec = spec;
    this.#plot = h("div.plot", {
      tabindex: 0,
      role: "img",
      "aria-label": `${spec.title} over time. The arrow keys move through it.`,
      onpointermove: (event) => {
        const { left, width } = this.#plot.getBoundingClientRect();
        this.#pick(Math.round(((event.clientX - left) / width) * (this.#buckets.length - 1)));
      },
      onkeydown: ({ key }) => {
        if (key in STEPS) this.#pick((this.#picked ?? this.#buckets.length) + STEPS[key]);
      },
      onpointerleave: () => this.#pick(null),
      onblur: () => this.#pick(null),
    });
    this.element = h(
      "section.card.chart",
      { "aria-label": spec.title },
      h("header", {}, h("h2", {}, spec.title), h("span.muted", {}, spec.note)),
      this.#legend,
      h("div.axes", {}, this.#scale, this.#plot, this.#times),
    );
  }

  draw(buckets) {
    this.#buckets = buckets;
    if (!buckets.length) return;
    const { series, format, top } = this.#spec;
    const lines = series.map(({ value }) =>
      buckets.map((b) => (b.activity && value(b.activity, b.seconds)) ?? null),
    );
    const highest = Math.max(...lines.flat());
    const limit = top ?? ceiling(highest || 1);
    const x = (index) => (SIZE * index) / (buckets.length - 1);
    const point = ([index, value]) => `${x(index)},${SIZE * (1 - value / limit)}`;

    const paths = lines.map((values, number) => {
      const stretches = runs(values);
      const line = stretches.map((run) => `M${run.map(point).join("L")}`);
      // A lone value is a dot: a line of no length, with round ends.
      const dots = stretches.filter((run) => run.length === 1).map(([lone]) => `M${point(lone)}h0`);
      const area = stretches.map((run) => {
        return `M${[[run[0][0], 0], ...run, [run.at(-1)[0], 0]].map(point).join("L")}Z`;
      });
      return svg(
        "g",
        { class: series[number].tone },
        svg("path", { class: "area", d: area.join("") }),
        svg("path", { class: "line", d: line.join("") }),
        svg("path", { class: "dots", d: dots.join("") }),
      );
    });
    const isBlank = !buckets.some((bucket) => bucket.activity?.requests);
    update(
      this.#plot,
      svg(
        "svg",
        { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none" },
        !isBlank && paths.reverse(),
      ),
      isBlank && h("span.blank", {}, "No request ended in this time"),
      this.#picked !== null && h("i.cursor", { style: { left: `${x(this.#picked)}%` } }),
    );
    const marks = highest ? [limit, limit / 2, 0] : [];
    update(
      this.#scale,
      marks.map((mark) => h("span", {}, mark ? format(mark) : "0")),
    );
    const moments = [0, buckets.length >> 1, buckets.length - 1].map((at) => buckets[at].start);
    update(
      this.#times,
      moments.map((moment) => h("span", {}, minute(moment))),
    );
    this.#readOut(lines);
  }

  /** The picked moment's values. Without one, the latest that there are. */
  #readOut(lines) {
    const { series, format } = this.#spec;
    const at = this.#picked ?? lines[0].findLastIndex((value) => value !== null);
    const entries = series.map(({ name, tone }, number) => {
      const value = lines[number][at] ?? null;
      const key = h("i", { class: tone });
      return h("span", {}, key, `${name} `, h("b", {}, value === null ? UNKNOWN : format(value)));
    });
    const moment = at >= 0 && h("time", {}, second(this.#buckets[at].start));
    update(this.#legend, entries, moment);
  }

  #pick(index) {
    this.#picked = index === null ? null : Math.max(0, Math.min(index, this.#buckets.length - 1));
    this.draw(this.#buckets);
  }
}
