import { get, isLocked, Refusal } from "./api.js";
import { byId, html, write } from "./dom.js";
import { bytes, clip, parseJSON, when } from "./format.js";

// The server reads dead letters from the state, so they are asked for sparingly.
const interval = 3_000;
const [shortText, shownCauses] = [300, 10];
const note = byId("letters-note");
let counts = {}, shownSummary, shownText, askedAt = -Infinity, asking = false, paused = false, wasLocked = false;

// keptLetters returns how many of a component's dead letters are in the state.
export const keptLetters = (component) => counts[component] ?? 0;

export async function showLetters(status) {
  const justUnlocked = wasLocked && !isLocked();
  wasLocked = isLocked();
  if (asking || document.hidden || Date.now() - askedAt < interval && !justUnlocked) return;
  [asking, askedAt] = [true, Date.now()];
  try {
    const summary = await (await get("api/dead-letters/summary")).text();
    showCount(JSON.parse(summary), status.meters?.dead_letter_bytes);
    if (!paused && !isLocked() && summary !== shownSummary) {
      await showLatest();
      byId("causes").replaceChildren(...(JSON.parse(summary).causes ?? []).slice(0, shownCauses).map(cause));
      shownSummary = summary;
    }
  } catch (error) {
    if (error instanceof Refusal) write(note, error.message);
  }
  asking = false;
}

function showCount(summary, size) {
  counts = summary.counts;
  const total = Object.values(counts).reduce((a, b) => a + b, 0);
  const kept = `${summary.complete ? "" : "at least "}${total.toLocaleString("en")} kept`;
  write(byId("letters-size"), total ? [kept, size && bytes(size)].filter(Boolean).join(" · ") : "");
}

async function showLatest() {
  const text = await (await get("api/dead-letters")).text();
  const letters = parseJSON(text);
  if (text !== shownText && !paused) byId("letters").replaceChildren(...letters.map(item));
  write(note, letters.length ? "" : "None. A message that cannot be parsed or stored would show here, with the reason.");
  shownText = text;
}

const cause = ({ component, cause, count }) =>
  html("li", {}, html("b", {}, count.toLocaleString("en")), html("span", {}, `${component}: ${cause}`));

function item({ time, component, reason, spout, partition, offset, raw, fields }) {
  const place = spout ? `from ${[...new Set([spout, partition])].join(" ")} at ${offset}` : "";
  return html("li", {},
    html("div", { class: "origin" }, html("b", {}, component), html("span", {}, place), html("time", { datetime: time }, when(time))),
    ...expandable("p", reason), ...expandable("code", raw || JSON.stringify(fields)));
}

// expandable shows the start of a long text, with a button for the rest. That pauses the list, which would replace it.
function expandable(tag, text) {
  const node = html(tag, {}, clip(text, shortText));
  if (text.length <= shortText) return [node];
  const more = html("button", { type: "button", class: "more" }, `Show all ${text.length.toLocaleString("en")} characters`);
  more.onclick = () => {
    setPaused(true);
    write(node, text);
    more.remove();
  };
  return [node, more];
}

function setPaused(to) {
  paused = to;
  shownSummary = shownText = undefined;
  write(byId("letters-pause"), paused ? "Resume" : "Pause");
}

byId("letters-pause").onclick = () => setPaused(!paused);
