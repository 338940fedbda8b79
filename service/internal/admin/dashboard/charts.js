import { byId, html, svg, write } from "./dom.js";
import * as format from "./format.js";

const [shortestSpan, longestSpan] = [60, 300]; // seconds
const longestGap = 4; // seconds without a reading that break a line
const palette = ["blue", "green", "violet", "amber"];

// paint gives the ith series its colour. Past the palette, each hue is far from those before it.
function paint(node, i) {
  node.style.setProperty("--series", i < palette.length ? `var(--${palette[i]})` : `oklch(0.65 0.17 ${(i * 137.5 + 160) % 360})`);
  return node;
}

const total = (components, read) => {
  const values = components.map(read).filter((value) => value !== undefined);
  return values.length ? values.reduce((a, b) => a + b) : undefined;
};
const having = (role, components) => components.filter((c) => c.role === role);

// Dead letters that go to a table have been counted once already, as they were read.
function withoutLetters(all) {
  const isLetters = (c) => c.type === "dead_letters" ||
    c.inputs.length > 0 && c.inputs.every(({ from }) => all.some((other) => other.name === from && isLetters(other)));
  return all.filter((c) => !isLetters(c));
}

// Each chart reads the components into series: a label, a value that may be missing, and its format.
const charts = [
  {
    title: "Throughput", hint: "Rows a second",
    read: (all) => [
      ["delivered", total(having("sink", withoutLetters(all)), (c) => c.delivered), format.rate],
      ["read", total(having("spout", withoutLetters(all)), (c) => c.rowsOut), format.rate],
    ],
    // With sinks that deliver, their rate is the figure even when it is zero.
    lead: (all) => (all.some(({ meters }) => meters.undelivered_rows !== undefined) ? 0 : 1),
  },
  {
    title: "Lag", hint: "Unread, or held for a sink",
    read: (all) => all.flatMap(({ name, meters, trouble }) => [
      [name, meters.lag_messages, format.count],
      [name, meters.lag_bytes, format.bytes],
      [name, trouble && meters.undelivered_rows, format.rows],
    ].filter(([, value]) => value !== undefined)),
  },
  {
    title: "Batch size", hint: "Rows in the last write",
    read: (all) => having("sink", all).map((c) => [c.name, c.meters.last_batch_rows, format.count]),
  },
  {
    title: "Delay", hint: "From source to delivery",
    read: (all) => having("sink", all).map((c) => [c.name, c.meters.last_delay_nanoseconds / 1e9 || undefined, format.duration]),
  },
];

// roundUp gives an axis a round top, with some room above the highest value.
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value * 1.1));
  return [1, 1.5, 2, 3, 4, 5, 6, 8, 10].find((step) => step * power >= value * 1.1) * power;
}

class Chart {
  #readings = [];
  #pointer; // from 0 to 1, while it is over the plot

  constructor({ title, hint, read, lead }) {
    this.lead = lead;
    this.read = read;
    this.figure = html("p", { class: "figure" });
    this.plot = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `${title} over time` });
    this.top = html("span", { class: "top" });
    this.since = html("span");
    this.until = html("span");
    this.legend = html("ul", { class: "legend" });
    byId("charts").append(html("section", { class: "card chart" },
      html("div", { class: "title" }, html("h2", {}, title), html("p", {}, hint)), this.figure,
      html("div", { class: "plot" }, this.plot, this.top), html("div", { class: "axis" }, this.since, this.until), this.legend));
    this.plot.onpointermove = this.plot.onpointerleave = (event) => {
      const { left, width } = this.plot.getBoundingClientRect();
      this.#pointer = event.type === "pointermove" ? (event.clientX - left) / width : undefined;
      if (this.#readings.length) this.draw();
    };
  }

  add(time, components) {
    this.#readings = [...this.#readings.filter((r) => time - r.time <= longestSpan), { time, series: this.read(components), lead: this.lead?.(components) }];
    this.draw();
  }

  draw() {
    const readings = this.#readings, latest = readings.at(-1);
    const span = Math.max(latest.time - readings[0].time, shortestSpan);
    const x = ({ time }) => 100 - ((latest.time - time) / span) * 100;
    const shown = readings.find((r) => x(r) >= this.#pointer * 100) ?? latest;
    const valueAt = (reading, label) => reading.series.find((s) => s[0] === label)?.[1];

    const tops = new Map(); // Series in one unit share a scale.
    for (const [label, , unit] of latest.series) tops.set(unit, Math.max(tops.get(unit) ?? 0, ...readings.map((r) => valueAt(r, label) ?? 0)));
    for (const [unit, top] of tops) tops.set(unit, top && roundUp(top));

    const shapes = latest.series.map(([label, , unit], i) => {
      const runs = [];
      let previous = -Infinity;
      for (const reading of readings.filter((r) => valueAt(r, label) !== undefined)) {
        if (reading.time - previous > longestGap) runs.push([]);
        runs.at(-1).push([x(reading), 100 - (valueAt(reading, label) / (tops.get(unit) || 1)) * 100]);
        previous = reading.time;
      }
      return paint(svg("g", {},
        svg("path", { class: "area", d: runs.map((run) => `M${run[0][0]},100L${run.join("L")}V100Z`).join("") }),
        svg("path", { class: "line", d: runs.map((run) => `M${run[0]}L${run.join("L")}`).join("") })), i);
    });
    const cursor = shown === latest ? "" : `M${x(shown)},0V100`;
    this.plot.replaceChildren(svg("path", { class: "grid", d: `M0,0H100M0,50H100M0,100H100${cursor}` }), ...shapes.reverse());

    const texts = latest.series.map(([label, , unit]) => (valueAt(shown, label) === undefined ? "–" : unit(valueAt(shown, label))));
    write(this.figure, texts[latest.lead ?? Math.max(latest.series.findIndex(([label]) => valueAt(shown, label) > 0), 0)] ?? "–");
    write(this.top, [...tops].filter(([, top]) => top).map(([unit, top]) => unit(top)).join(" · "));
    write(this.since, `${format.duration(Math.round(span / 6) * 6)} ago`);
    write(this.until, shown === latest ? "now" : new Date(shown.time * 1000).toLocaleTimeString());
    this.legend.replaceChildren(...latest.series.map(([label], i) => paint(html("li", {}, label, html("b", {}, texts[i])), i)));
  }
}

const drawn = charts.map((chart) => new Chart(chart));

export function showCharts(components) {
  for (const chart of drawn) chart.add(Date.now() / 1000, components);
}
