import { get, pause } from "./api.js";
import { showCharts } from "./charts.js";
import { byId, html, write } from "./dom.js";
import * as format from "./format.js";
import { showGraph } from "./graph.js";
import { showLetters } from "./letters.js";
import { Rates } from "./rates.js";
import { showTap } from "./tap.js";

// condition returns the state's name, its tone, and what the operator should know.
function condition(status, components, hasRun) {
  const failing = components.filter((c) => c.failing).map((c) => c.name);
  if (status.standing_by) return ["Standing by", "", "Other copies have every worker, and this one takes over if one stops. To share the work, raise workers."];
  if (!status.running) return hasRun
    ? ["Reloading", "warn", "The pipeline is starting again from its checkpoint. If this lasts, the log says what it waits for."]
    : ["Starting", "warn", "The pipeline is starting. If this lasts, the log says what it waits for."];
  if (failing.length) return ["Outage", "bad", `${new Intl.ListFormat("en").format(failing)} cannot deliver. Batches are kept and tried again; the log has the cause.`];
  if (status.config_refused) return ["Running", "warn", "The changed config was refused, and the old one goes on running. The log says why."];
  return ["Running", "good", ""];
}

function showCondition(name, tone, notice) {
  write(byId("state"), name);
  write(byId("notice"), notice);
  byId("state").className = `pill ${tone}`;
  byId("notice").className = `notice ${tone}`;
  byId("notice").hidden = !notice;
  document.title = `${tone === "good" ? "" : `${name} · `}${byId("name").textContent} · Downspout`;
}

function showHeader({ name, workers, owned, meters, uptime_seconds: uptime }) {
  write(byId("name"), name);
  const chips = Array.from({ length: workers }, (_, index) =>
    html("i", owned?.includes(index) ? { class: "owned", title: "Runs in this process" } : { title: "Does not run here" }, index));
  byId("workers").replaceChildren(...(workers ? [`${owned?.length ?? 0} of ${workers} workers here`, ...chips] : []));
  const memory = meters ? `${format.bytes(meters.memory_bytes)} in flight · ` : "";
  write(byId("facts"), `${memory}up ${format.duration(uptime < 60 ? Math.ceil(uptime) : uptime)}`);
}

const rates = new Rates();
for (let ranAt = Infinity; ; await pause(1000)) {
  const status = await get("api/status").then((response) => response.json()).catch(() => undefined);
  document.body.classList.toggle("stale", !status);
  if (!status) {
    showCondition("Unreachable", "bad", "Downspout does not answer. These are its last figures; the page keeps trying.");
    continue;
  }
  const components = rates.next(status);
  if (status.running) ranAt = status.uptime_seconds;
  else if (status.standing_by || status.uptime_seconds < ranAt) ranAt = Infinity;
  showHeader(status);
  showCondition(...condition(status, components, ranAt < Infinity));
  showCharts(components);
  showGraph(components, status.running);
  showTap(components, status.running);
  showLetters(status);
}
