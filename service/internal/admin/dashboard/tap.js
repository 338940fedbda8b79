import { get, isLocked, Refusal } from "./api.js";
import { byId, html, write } from "./dom.js";
import { clip, parseJSON } from "./format.js";

const rowsPerSecond = 3, keptRows = 40;
const picker = byId("stream"), note = byId("tap-note");
const { tHead: head, tBodies: [body] } = byId("tap");
let all = [], streams = [], running = false, paused = false, columns, connection;

const streamName = (component, stream) => (stream === "default" ? component : `${component}.${stream}`);

// showTap offers the components' streams, and connects again if the tap has ended.
export function showTap(components, isRunning) {
  const read = (c, stream) => components.some(({ inputs }) => inputs.some((input) => input.from === c.name && input.stream === stream));
  const offered = components.flatMap((c) => c.streams.filter((s) => read(c, s)).map((s) => streamName(c.name, s)));
  all = components;
  running = isRunning;
  if (running && offered.join() !== streams.join()) {
    const parsed = components.find(({ type }) => type === "parse")?.name;
    const choice = [picker.value, parsed].find((name) => offered.includes(name)) ?? offered[0];
    streams = offered;
    picker.replaceChildren(...streams.map((name) => html("option", {}, name)));
    choose(choice);
  }
  if (!running && !body.rows.length) write(note, "Nothing runs in this process now.");
  connect();
}

function choose(stream) {
  picker.value = stream;
  columns = undefined;
  head.replaceChildren();
  body.replaceChildren();
  reconnect();
}

function reconnect() {
  connection?.abort();
  connection = undefined;
  connect();
}

async function connect() {
  if (connection || !running || paused || document.hidden || isLocked() || !picker.value) return;
  const mine = (connection = new AbortController());
  try {
    const response = await get(`api/tap?${new URLSearchParams({ stream: picker.value, rate: rowsPerSecond })}`, mine.signal);
    write(note, body.rows.length ? "" : "Waiting for a row…");
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", chunk; !(chunk = await reader.read()).done && connection === mine; ) {
      const lines = (rest + chunk.value).split("\n");
      rest = lines.pop();
      lines.map(parseJSON).forEach(addRow);
    }
  } catch (error) {
    if (error instanceof Refusal) write(note, error.message);
  }
  if (connection === mine) connection = undefined;
}

function addRow(row) {
  if (Object.keys(row).join() !== columns) {
    columns = Object.keys(row).join();
    head.replaceChildren(html("tr", {}, ...Object.keys(row).map((name) => html("th", {}, name))));
    body.replaceChildren();
  }
  write(note, "");
  body.prepend(html("tr", {}, ...Object.values(row).map((value) => {
    const text = clip(typeof value === "string" ? value : JSON.stringify(value), 2000);
    return html("td", { class: value === null ? "null" : typeof value, title: text }, text);
  })));
  body.rows[keptRows]?.remove();
}

picker.onchange = () => choose(picker.value);
document.addEventListener("visibilitychange", reconnect);
byId("pause").onclick = ({ target }) => {
  paused = !paused;
  write(target, paused ? "Resume" : "Pause");
  reconnect();
};
// A click on a component taps its main stream, or else its first. A sink emits nothing, so its input is tapped.
byId("graph").addEventListener("pick", ({ detail }) => {
  const inputs = all.find(({ name }) => name === detail)?.inputs ?? [];
  const stream = [detail, ...streams.filter((name) => name.startsWith(`${detail}.`)), ...inputs.map(({ from, stream }) => streamName(from, stream))]
    .find((name) => streams.includes(name));
  if (stream) choose(stream);
});
