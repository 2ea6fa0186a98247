// The top of the page: the state, the headline figures, the limit and any fallbacks.
import { byId, make, setChildren, setText } from "./dom.js";
import { count, dotted, droppedIn, duration, figure, frameFormat, latency, sentence } from "./format.js";

/** @typedef {import("./types.js").Status} Status */
/** @typedef {import("./types.js").Moment} Moment */

/** @type {Record<string, string>} */
const STATE_TONES = { streaming: "good", draining: "warn", locked: "warn", offline: "bad" };

/** @param {Record<string, string>} textById */
function fill(textById) {
  for (const [id, text] of Object.entries(textById)) setText(byId(id), text);
}

/** @param {string} state */
function showState(state) {
  fill({ state });
  byId("state").className = `pill ${STATE_TONES[state] ?? ""}`;
  byId("offline").hidden = state !== "offline";
}

/** @param {Status} status */
function showHeader({ stream, device, framewire, uptime_s }) {
  const labels = Object.entries(stream?.metadata ?? {}).map(([key, value]) => `${key}=${value}`);
  fill({
    "stream-name": stream?.name ?? "",
    "stream-facts": stream ? dotted([frameFormat(stream), ...labels]) : "",
    "node-facts": dotted([device, `up ${duration(uptime_s)}`, `v${framewire}`]),
  });
  document.title = dotted([stream?.name, "framewire"]);
}

/**
 * @param {Status} status
 * @param {Moment[]} history
 */
function showTiles({ stream, frames, frames_per_s, payload_gbit_s, drops_per_s }, history) {
  const seconds = history.findLast((moment) => moment.age_s < 5 && moment.mean_latency_s !== null)?.mean_latency_s;
  const [time, timeUnit] = seconds ? latency(seconds) : ["–", ""];
  const isSlow = payload_gbit_s > 0 && payload_gbit_s < 0.1;
  const ring = stream?.ring.slots ? stream.ring : null;
  fill({
    rate: figure(frames_per_s),
    throughput: figure(isSlow ? payload_gbit_s * 1000 : payload_gbit_s),
    "throughput-unit": isSlow ? "Mbit/s" : "Gbit/s",
    latency: time,
    "latency-unit": timeUnit,
    ring: ring ? count(ring.in_use) : "–",
    "ring-unit": ring ? `of ${count(ring.slots)} slots in use` : "",
    completed: count(frames.completed),
    "time-left": stream?.seconds_left ? `${duration(stream.seconds_left)} left` : "frames",
    dropped: count(droppedIn(frames)),
    "drop-rate": drops_per_s > 0 ? `+${figure(drops_per_s)}/s` : "frames",
  });
  byId("dropped-tile").className = droppedIn(frames) > 0 ? "bad" : "";
}

/** @param {Status} status */
function showLimit({ limit, stream }) {
  if (!limit) return setChildren(byId("limit"), stream ? "" : "Waiting for a stream.");
  const lead = make("strong", limit.saturated ? "warn" : "", `Limited by ${limit.steps.join(" + ")}: `);
  setChildren(byId("limit"), lead, `${limit.reason}.`);
}

/** @param {Status} status */
function showFallbacks({ stream, fallbacks, last_report }) {
  const shown = stream || !last_report ? fallbacks : last_report.fallbacks;
  const notices = shown.map(({ step, what, wanted, used, reason, remedy }) => {
    const subject = `${what.replace("_", " ")}${step ? ` of ${step}` : ""}`;
    const lead = make("strong", "", `The ${subject} is ${used}, not ${wanted}. `);
    return make("p", "notice warn", lead, sentence(reason), remedy && ` Remedy: ${remedy}.`);
  });
  setChildren(byId("fallbacks"), ...notices);
}

/**
 * @param {Status} status
 * @param {Moment[]} history
 */
export function showSummary(status, history) {
  showState(status.state);
  showHeader(status);
  showTiles(status, history);
  showLimit(status);
  showFallbacks(status);
}

export const showOffline = () => showState("offline");
export const showLocked = () => showState("locked");
