import { get, pause } from "./api.js";
import { showBatches } from "./batches.js";
import { showCharts } from "./charts.js";
import { byId, html, write } from "./dom.js";
import * as format from "./format.js";
import { showGraph } from "./graph.js";
import { keptLetters, showLetters } from "./letters.js";
import { Rates } from "./rates.js";
import { showTap } from "./tap.js";
import { showVerdict } from "./verdict.js";

const unreachable = { label: "Unreachable", tone: "bad" };
unreachable.notices = [{ ...unreachable, advice: "Downspout does not answer. These are its last figures; the page keeps trying." }];

function showHeader({ name, workers, owned, meters, uptime_seconds: uptime }) {
  write(byId("name"), name);
  const chips = Array.from({ length: workers }, (_, index) =>
    html("i", owned?.includes(index) ? { class: "owned", title: "Runs in this process" } : { title: "Does not run here" }, index));
  byId("workers").replaceChildren(...(workers ? [`${owned?.length ?? 0} of ${workers} workers here`, ...chips] : []));
  const memory = meters ? `${format.bytes(meters.memory_bytes)} in flight · ` : "";
  write(byId("facts"), `${memory}up ${format.duration(uptime < 60 ? Math.ceil(uptime) : uptime)}`);
}

const rates = new Rates();
for (; ; await pause(1000)) {
  const status = await get("api/status").then((response) => response.json()).catch(() => undefined);
  document.body.classList.toggle("stale", !status);
  if (!status) {
    showVerdict(unreachable);
    continue;
  }
  const components = rates.next(status).map((component) => ({
    ...component,
    trouble: status.verdict.notices?.find((notice) => notice.component === component.name),
    letters: keptLetters(component.name),
  }));
  showHeader(status);
  showVerdict(status.verdict);
  showCharts(components);
  showGraph(components, status.running);
  showBatches(components);
  showTap(components, status.running);
  showLetters(status);
}
