import { get, isLocked, Refusal } from "./api.js";
import { byId, html, write } from "./dom.js";
import { bytes, clip, parseJSON } from "./format.js";

// The server reads dead letters from the state, so they are asked for sparingly: when their size has
// changed, and now and then for those of other processes.
const [shortestWait, longestWait] = [5_000, 60_000];
const note = byId("letters-note");
let shownSize, shownText, askedAt = -Infinity, asking = false;

export async function showLetters(status) {
  const size = status.meters?.dead_letter_bytes ?? 0;
  write(byId("letters-size"), size ? `${bytes(size)} kept` : "");
  if (asking || document.hidden || isLocked() || Date.now() - askedAt < (size === shownSize ? longestWait : shortestWait)) return;
  [asking, askedAt] = [true, Date.now()];
  try {
    const text = await (await get("api/dead-letters")).text();
    const letters = parseJSON(text);
    if (text !== shownText) byId("letters").replaceChildren(...letters.map(item));
    write(note, letters.length ? "" : "None. A message that cannot be parsed or stored would show here, with the reason.");
    [shownSize, shownText] = [size, text];
  } catch (error) {
    if (error instanceof Refusal) write(note, error.message);
    if (isLocked()) askedAt = -Infinity;
  }
  asking = false;
}

function item({ time, component, reason, spout, partition, offset, raw, fields }) {
  const when = new Date(time), isToday = when.toDateString() === new Date().toDateString();
  return html("li", {},
    html("div", { class: "origin" }, html("b", {}, component), html("span", {}, spout ? `from ${[...new Set([spout, partition])].join(" ")} at ${offset}` : ""),
      html("time", { datetime: time }, isToday ? when.toLocaleTimeString() : when.toLocaleString())),
    html("p", {}, clip(reason, 1000)),
    html("code", {}, clip(raw || JSON.stringify(fields), 1000)));
}
