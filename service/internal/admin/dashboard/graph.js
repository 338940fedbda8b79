import { byId, html, svg, write } from "./dom.js";
import * as format from "./format.js";
import { layOut } from "./layout.js";
import { bottleneck } from "./rates.js";

const graph = byId("graph");
const cards = new Map();
let shape, edges = [], current = [], selected;

// showGraph draws the topology. A click on a component shows its meters, and raises the event "pick".
export function showGraph(components, running) {
  current = components;
  const next = JSON.stringify(components.map(({ name, role, inputs }) => [name, role, inputs]));
  if (next !== shape) build(components);
  shape = next;

  // What waits for a component in trouble looks busy, and is no bottleneck.
  const troubled = components.some(({ trouble }) => trouble);
  const culprit = troubled ? undefined : bottleneck(components);
  for (const component of components) fillCard(component, component === culprit);
  for (const edge of edges) {
    const rate = rateOf(edge);
    edge.group.classList.toggle("flowing", rate > 0);
    write(edge.rate, rate === undefined ? "–" : format.rate(rate));
  }
  write(byId("verdict"), running && !troubled ? verdict(culprit) : "");
  byId("verdict").className = culprit ? "warn" : "";
  showMeters();
  drawEdges();
}

function verdict(culprit) {
  if (culprit) return `Bottleneck: ${culprit.name} is ${culprit.activity} ${format.percent(culprit.load)} of the time`;
  const [busiest] = current.toSorted((a, b) => b.load - a.load);
  return busiest?.load >= 0.005 ? `No bottleneck. The busiest is ${busiest.name}, at ${format.percent(busiest.load)}` : "No bottleneck";
}

function build(components) {
  const layout = layOut(components);
  cards.clear();
  for (const place of layout.layers.flat()) {
    place.node = place.component ? html("button", { type: "button", "data-name": place.component.name }) : html("span", { class: "waypoint" });
    if (!place.component) continue;
    cards.set(place.component.name, place.node);
    place.node.onclick = () => {
      selected = selected === place.component.name ? undefined : place.component.name;
      showMeters();
      if (selected) graph.dispatchEvent(new CustomEvent("pick", { detail: selected }));
    };
  }
  edges = layout.edges;
  for (const edge of edges) {
    const { stream, grouping, fields } = edge.input;
    const key = fields?.length ? `by ${fields.join(", ")}` : grouping === "local_or_shuffle" ? "" : grouping;
    edge.rate = svg("text", { class: "rate", y: 4 });
    edge.label = svg("g", { class: "label" }, svg("rect", { x: -28, y: -10, width: 56, height: 20, rx: 10 }), edge.rate, svg("text", { y: 23 }, format.clip(stream === "default" ? key : stream, 14)));
    edge.paths = [svg("path", { class: "pipe" }), svg("path", { class: "flow" })];
    edge.group = svg("g", {}, svg("title", {}, `${edge.input.from}.${stream} to ${edge.to} ${key}`), ...edge.paths, edge.label);
  }
  graph.replaceChildren(svg("svg", {}, ...edges.map(({ group }) => group)),
    ...layout.layers.map((layer) => html("div", { class: "layer" }, ...layer.map(({ node }) => node))));
}

function fillCard(c, isCulprit) {
  const rate = { spout: c.rowsOut, bolt: c.rowsIn, sink: c.delivered }[c.role];
  const flag = c.trouble?.label ?? (isCulprit ? "Bottleneck" : "");
  const bar = html("i");
  bar.style.width = format.percent(c.load);
  const card = cards.get(c.name);
  card.className = `node ${c.role} ${c.trouble?.tone ?? (isCulprit ? "warn" : "")}`;
  card.title = c.name;
  card.replaceChildren(
    html("span", { class: "flag" }, flag),
    html("b", {}, c.name),
    html("span", { class: "kind" }, c.local_tasks > 1 ? `${c.type} × ${c.local_tasks}` : c.type),
    html("span", { class: "row" }, html("span", { class: "speed" }, rate === undefined ? "–" : format.rate(rate)), detail(c)),
    c.role === "spout" ? "" : html("span", { class: "bar" }, bar),
    c.letters ? html("span", { class: "bad" }, `${format.count(c.letters)} rejected`) : "");
}

function detail({ role, trouble, load, activity, meters }) {
  if (trouble && meters.undelivered_rows) return `${format.count(meters.undelivered_rows)} held`;
  if (role !== "spout") return `${format.percent(load)} ${activity}`;
  if (meters.standby) return "standby";
  if (meters.lag_messages) return `lag ${format.count(meters.lag_messages)}`;
  return meters.lag_bytes ? `lag ${format.bytes(meters.lag_bytes)}` : "";
}

// Rows are counted by component, which gives an edge's rate if it is alone at either end.
function rateOf({ input, to }) {
  const [source, target] = [input.from, to].map((name) => current.find((c) => c.name === name));
  if (target.inputs.length === 1) return target.rowsIn;
  return source.streams.length === 1 ? source.rowsOut : undefined;
}

function showMeters() {
  for (const [name, card] of cards) card.setAttribute("aria-pressed", name === selected);
  const meters = Object.entries(current.find(({ name }) => name === selected)?.meters ?? {});
  byId("selected").hidden = !meters.length;
  write(byId("selected-name"), selected ?? "");
  byId("meters").replaceChildren(...meters.map(([name, value]) => {
    const [label, text] = format.meter(name, value);
    return html("div", {}, html("dt", {}, label), html("dd", {}, text));
  }));
}

// The width that a layer needs, with the gap beside it, if the layers are to go across.
const layerWidth = 230;

// The style sheet places the components, across if they fit and otherwise down; the edges follow them.
function drawEdges() {
  const down = graph.querySelectorAll(".layer").length * layerWidth > byId("viewport").clientWidth;
  graph.classList.toggle("down", down);
  const origin = graph.getBoundingClientRect();
  const side = ({ node }, share) => {
    const { left, top, width, height } = node.getBoundingClientRect();
    return [left - origin.left + width * (down ? 0.5 : share), top - origin.top + height * (down ? share : 0.5)];
  };
  for (const { route, paths, label } of edges) {
    const hops = route.slice(1).map((place, i) => [side(route[i], 1), side(place, 0)]);
    const curves = hops.map(([[x1, y1], [x2, y2]]) => {
      const [x, y] = [(x1 + x2) / 2, (y1 + y2) / 2];
      return `${x1},${y1}C${down ? [x1, y, x2, y] : [x, y1, x, y2]},${x2},${y2}`;
    });
    for (const path of paths) path.setAttribute("d", `M${curves.join("L")}`);
    const [[x1, y1], [x2, y2]] = hops.at(-1);
    label.setAttribute("transform", `translate(${(x1 + x2) / 2},${(y1 + y2) / 2})`);
  }
  hideOverprintedLabels();
}

// A label that has no room is left out. The cards have the rates too, and the edge's tooltip has the rest.
function hideOverprintedLabels() {
  const taken = [...cards.values()].map((card) => card.getBoundingClientRect());
  for (const { label } of edges) {
    const box = label.getBoundingClientRect();
    const overprints = taken.some((other) => box.left < other.right && other.left < box.right && box.top < other.bottom && other.top < box.bottom);
    label.setAttribute("visibility", overprints ? "hidden" : "visible");
    if (!overprints) taken.push(box);
  }
}

addEventListener("resize", drawEdges);
