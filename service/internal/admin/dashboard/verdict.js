// The server judges the pipeline's health. This only shows what it says.

import { byId, html, write } from "./dom.js";
import { when } from "./format.js";

let shown;

export function showVerdict({ label, tone, notices }) {
  write(byId("state"), label);
  byId("state").className = `pill ${tone}`;
  document.title = `${tone === "good" ? "" : `${label} · `}${byId("name").textContent} · Downspout`;
  const next = JSON.stringify(notices);
  if (next !== shown) byId("notices").replaceChildren(...(notices ?? []).map(item));
  shown = next;
}

function item({ label, tone, component, activity, cause, since, advice }) {
  const subject = [component, activity].filter(Boolean).join(", ");
  return html("li", { class: `notice ${tone}` },
    html("b", {}, subject ? `${label}: ${subject}` : label),
    since ? html("time", { datetime: since }, ` since ${when(since)}`) : "",
    cause ? html("p", { class: "cause" }, cause) : "",
    advice ? html("p", {}, advice) : "");
}
