// From the running totals of /api/status to what is happening now.

// Batches arrive in lumps, so rates are taken over several seconds.
const smoothing = 5;
// The share of its time from which a component counts as saturated.
export const saturated = 0.8;

export class Rates {
  #recent = [];

  // next returns the status's components, each with its rates. They are undefined until there are two readings.
  next(status) {
    const last = this.#recent.at(-1);
    if (!last?.running || last.run !== status.run || last.uptime_seconds >= status.uptime_seconds) this.#recent = [];
    this.#recent.push(status);
    while (this.#recent.length > 2 && status.uptime_seconds - this.#recent[1].uptime_seconds >= smoothing) this.#recent.shift();

    const [first] = this.#recent;
    const seconds = status.uptime_seconds - first.uptime_seconds;
    return status.components.map((component) => {
      const meters = component.meters ?? {};
      const before = first.components.find(({ name }) => name === component.name)?.meters ?? {};
      const rate = (meter) => (seconds > 0 ? ((meters[meter] ?? 0) - (before[meter] ?? 0)) / seconds : undefined);
      const share = (meter) => Math.min(rate(meter) / 1e9 / Math.max(component.local_tasks, 1), 1) || 0;
      const [working, delivering] = [share("busy_nanoseconds_total"), share("delivery_nanoseconds_total")];
      return {
        ...component, meters, inputs: component.inputs ?? [], streams: component.streams ?? [],
        rowsIn: rate("rows_in_total"), rowsOut: rate("rows_out_total"), delivered: rate("rows_delivered_total"),
        load: Math.max(working, delivering), activity: delivering > working ? "writing" : "busy",
      };
    });
  }
}

// bottleneck returns the component that holds the others back, if one does. A task that waits for room
// downstream counts as busy too, so the culprit is a saturated one that feeds no other such.
export function bottleneck(components) {
  const full = components.filter(({ load }) => load >= saturated);
  const feedsFull = ({ name }) => full.some(({ inputs }) => inputs.some(({ from }) => from === name));
  return full.filter((c) => !feedsFull(c)).sort((a, b) => b.load - a.load)[0];
}
