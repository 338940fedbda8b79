import { byId, html } from "./dom.js";
import * as format from "./format.js";

// The limits, by the names that their meters and the config give them.
const sealers = { size: "size", bytes: "bytes", tick: "interval", pressure: "a shortage of memory" };
const histories = new Map();

// showBatches gives each sink's last batch, its open one, and the limits in force.
export function showBatches(components) {
  const sinks = components.filter(({ meters }) => meters.batch_limit_bytes);
  byId("batches").hidden = !sinks.length;
  byId("batch-list").replaceChildren(...sinks.map(item));
}

function item({ name, meters }) {
  const limits = [
    meters.batch_limit_rows && `${meters.batch_limit_rows.toLocaleString("en")} rows`,
    meters.batch_limit_nanoseconds && format.duration(meters.batch_limit_nanoseconds / 1e9),
    format.bytes(meters.batch_limit_bytes),
  ];
  const rows = (count) => `${count.toLocaleString("en")} rows`;
  const facts = {
    "Last batch": meters.last_batch_rows ? rows(meters.last_batch_rows) : "none yet",
    "Sealed by": sealers[lastSealer(name, meters)] ?? "–",
    "Open batch": rows(meters.open_batch_rows ?? 0),
    Limits: limits.filter(Boolean).join(" · "),
  };
  return html("li", { "data-sink": name }, html("b", {}, name),
    html("dl", {}, ...Object.entries(facts).map(([label, text]) => html("div", {}, html("dt", {}, label), html("dd", {}, text)))));
}

// lastSealer returns the limit that sealed the most batches since the last reading in which any were.
function lastSealer(name, meters) {
  const before = histories.get(name) ?? { counts: {} };
  const counts = Object.fromEntries(Object.keys(sealers).map((key) => [key, meters[`batches_sealed_by_${key}_total`] ?? 0]));
  const gain = (key) => counts[key] - (before.counts[key] ?? 0);
  const [most] = Object.keys(sealers).sort((a, b) => gain(b) - gain(a));
  const sealer = gain(most) > 0 ? most : before.sealer;
  histories.set(name, { counts, sealer });
  return sealer;
}
